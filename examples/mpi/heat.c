/* Heat spreads along a rod, of which each rank has a piece. The last rank's piece is three times as
 * long as the others', and so they wait for it at every step. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { STEPS = 20, SWEEPS = 300, POINTS = 10000 };

__attribute__((noinline)) void sweep(double *rod, int points) {
    for (int at = 1; at < points - 1; at++)
        rod[at] = (rod[at - 1] + rod[at + 1]) / 2;
}

__attribute__((noinline)) double relax(double *rod, int points) {
    for (int round = 0; round < SWEEPS; round++)
        sweep(rod, points);
    return rod[points / 2];
}

int main(int argc, char **argv) {
    int rank, ranks;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);

    int points = rank == ranks - 1 ? 3 * POINTS : POINTS;
    double *rod = malloc(points * sizeof *rod), hottest = 0;
    if (!rod)
        MPI_Abort(MPI_COMM_WORLD, 1);
    for (int at = 0; at < points; at++)
        rod[at] = at == 0 ? 100 : 20;

    for (int step = 0; step < STEPS; step++) {
        double middle = relax(rod, points);
        MPI_Allreduce(&middle, &hottest, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    }
    if (rank == 0)
        printf("%.1f degrees\n", hottest);
    free(rod);
    return MPI_Finalize();
}
