! OpenMP regions in a module procedure, a contained procedure and the main program.
module solver
contains
  subroutine relax(a)
    real(8) :: a(:)
    integer :: j
    !$omp parallel do num_threads(2)
    do j = 1, size(a)
      call burn(a(j))
    end do
  end subroutine
  subroutine burn(x)
    real(8) :: x
    integer :: k
    do k = 1, 2000000
      x = sin(x) + 0.5d0
    end do
  end subroutine
end module

program heat
  use solver
  real(8) :: a(4)
  integer :: i
  a = 1
  call relax(a)
  call polish()
  !$omp parallel do num_threads(2)
  do i = 1, size(a)
    call burn(a(i))
  end do
  if (sum(a) < 0) print *, a
contains
  subroutine polish()
    integer :: j
    !$omp parallel do num_threads(2)
    do j = 1, size(a)
      call burn(a(j))
    end do
  end subroutine
end program
