// The peer for `weft bench allreduce` across hosts: mpi_allreduce BYTES RUNS times
// a float32 MPI_Allreduce by the same method, and prints the same JSON key. The
// input is rewritten before each call, a call takes as long as its slowest rank,
// and the median call is reported.
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static int ascending(const void* a, const void* b) {
  double x = *(const double*)a, y = *(const double*)b;
  return (x > y) - (x < y);
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int rank, ranks;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  int count = argc == 3 ? atol(argv[1]) / sizeof(float) : 0, runs = argc == 3 ? atoi(argv[2]) : 0;
  if (count < 1 || runs < 1) {
    fprintf(stderr, "usage: mpi_allreduce BYTES RUNS\n");
    MPI_Abort(MPI_COMM_WORLD, 2);
  }
  float *term = malloc(count * sizeof *term), *sum = malloc(count * sizeof *sum);
  double* seconds = malloc(runs * sizeof *seconds);
  for (int run = -2 - runs / 10; run < runs; run++) {  // those below 0 warm up
    for (int i = 0; i < count; i++) term[i] = rank + run % 64;
    MPI_Barrier(MPI_COMM_WORLD);
    double start = MPI_Wtime();
    MPI_Allreduce(term, sum, count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
    seconds[run < 0 ? 0 : run] = MPI_Wtime() - start;
    if (sum[count - 1] != ranks * (run % 64) + ranks * (ranks - 1) / 2) MPI_Abort(MPI_COMM_WORLD, 1);
  }
  MPI_Allreduce(MPI_IN_PLACE, seconds, runs, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
  qsort(seconds, runs, sizeof *seconds, ascending);
  if (rank == 0) printf("{\"median_us\": %.2f}\n", seconds[runs / 2] * 1e6);
  fflush(stdout);
  alarm(10);  // MPICH 4.0.2 sometimes never ends this across hosts
  return MPI_Finalize();
}
