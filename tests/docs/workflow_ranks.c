/* An MPI job in which rank N holds N + 1 times ten million bytes, all at once. With an argument,
 * they go on doing so until the input ends. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

static void *volatile grid;

__attribute__((noinline)) static void allocate_grid(int rank)
{
    grid = malloc((size_t)(rank + 1) * 10000000);
}

int main(int argc, char **argv)
{
    int rank = 0;
    int sum = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    allocate_grid(rank);
    MPI_Reduce(&rank, &sum, 1, MPI_INT, MPI_SUM, 0, MPI_COMM_WORLD);
    if (rank == 0) {
        printf("%d\n", sum);
        fflush(stdout);
        while (argc > 1 && getchar() != EOF)
            continue;
    }
    MPI_Barrier(MPI_COMM_WORLD);
    free(grid);
    return MPI_Finalize();
}
