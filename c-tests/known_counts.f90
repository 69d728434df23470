! step_: 100 calls. square_: 300.
real(8) function square(x)
    real(8), intent(in) :: x
    square = x * x
end function

subroutine step(total)
    real(8), intent(inout) :: total
    real(8), external :: square
    integer :: i
    do i = 1, 3
        total = total + square(real(i, 8))
    end do
end subroutine

program known_counts
    real(8) :: total = 0
    integer :: i
    do i = 1, 100
        call step(total)
    end do
    print '(a, i0)', 'total ', nint(total)
end program
