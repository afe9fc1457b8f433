// The floor for a float32 all-reduce between two processes, each bound to a core: the inputs lie in shared memory, a
// flag goes each way, and one pass sums them. For each size in bytes it prints the median microseconds of the slower one.
#define _GNU_SOURCE
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static _Atomic long *flags;
static int me;

static void meet(void) {
  static long meetings;
  flags[32 * me] = ++meetings;
  while (flags[32 * !me] < meetings) {}
}

static void bind_to_core(void) {
  cpu_set_t allowed, own;
  sched_getaffinity(0, sizeof allowed, &allowed);
  CPU_ZERO(&own);
  for (int cpu = 0, seen = 0; cpu < CPU_SETSIZE; cpu++)
    if (CPU_ISSET(cpu, &allowed) && seen++ == me) CPU_SET(cpu, &own);
  if (sched_setaffinity(0, sizeof own, &own)) abort();
}

static double microseconds(void) {
  struct timespec t;
  clock_gettime(CLOCK_MONOTONIC, &t);
  return t.tv_sec * 1e6 + t.tv_nsec * 1e-3;
}

static void *shared(long bytes) { return mmap(0, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0); }
static int ascending(const void *a, const void *b) { return (*(double *)a > *(double *)b) - (*(double *)a < *(double *)b); }

int main(int argc, char **argv) {
  enum { MOST_CALLS = 5000 };
  float *inputs[2] = {shared(1L << 28), shared(1L << 28)};
  double *peer = shared(MOST_CALLS * sizeof(double)), times[MOST_CALLS];
  flags = shared(4096);
  me = !fork();
  bind_to_core();
  for (int a = 1; a < argc; a++) {
    long bytes = atol(argv[a]), n = bytes / 4;
    int calls = bytes <= 1 << 16 ? MOST_CALLS : bytes <= 1 << 20 ? 500 : 25;
    float *restrict sum = aligned_alloc(64, bytes);
    for (int call = 0; call < calls; call++) {
      meet();
      for (long i = 0; i < n; i++) inputs[me][i] = me + call % 64;
      meet();
      double start = microseconds();
      meet();
      for (long i = 0; i < n; i++) sum[i] = inputs[0][i] + inputs[1][i];
      times[call] = microseconds() - start;
      if (sum[n - 1] != 2 * (call % 64) + 1) abort();
    }
    for (int call = 0; me && call < calls; call++) peer[call] = times[call];
    meet();
    for (int call = 0; call < calls; call++)
      if (peer[call] > times[call]) times[call] = peer[call];
    qsort(times, calls, sizeof *times, ascending);
    if (!me) printf("%ld %.2f\n", bytes, times[calls / 2]);
    free(sum);
  }
  wait(0);
}
