! A region in a main program that gfortran inlines into `main`.
program alone
  real(8) :: x(2)
  integer :: i, j
  x = 1
  !$omp parallel do num_threads(2) private(i)
  do j = 1, 2
    do i = 1, 5000000
      x(j) = sin(x(j)) + 0.5d0
    end do
  end do
  if (x(1) < 0) stop 1
end program
