// The machine's ceilings on all of OpenMP's threads, a line each: the rate of reading 270 MiB in GB/s, which bounds
// decode, and of float32 multiply-adds in GFLOP/s, which bounds prefill. A line has the best of 20 passes, and their mean.
// Build with -O3 -march=native -ffp-contract=fast -fopenmp.
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

#ifdef __AVX512F__
enum { LANES = 16 };
#else
enum { LANES = 8 };
#endif
enum { WORDS = 270 << 17, QUARTER = WORDS / 4, CHAINS = 12, STEPS = 1 << 20 };
typedef float vector __attribute__((vector_size(4 * LANES)));

static long *words;
static _Thread_local volatile vector unknown;  // zeros, which keep the compiler from doing the work itself

// A core reads four streams faster than one.
static double read_words(void) {
  long sum = 0;
#pragma omp parallel for reduction(+ : sum)
  for (long i = 0; i < QUARTER; i++) sum += words[i] + words[i + QUARTER] + words[i + 2 * QUARTER] + words[i + 3 * QUARTER];
  if (sum != (long)WORDS * (WORDS - 1) / 2) abort();
  return 8.0 * WORDS;
}

static double multiply_add(void) {
#pragma omp parallel
  {
    vector chains[CHAINS], half = unknown + 0.5f;
    for (int i = 0; i < CHAINS; i++) chains[i] = unknown;
    for (int step = 0; step < STEPS; step++)
      for (int i = 0; i < CHAINS; i++) chains[i] = chains[i] * half + half;
    for (int i = 0; i < CHAINS; i++) unknown = chains[i] - chains[i];
  }
  return 2.0 * LANES * CHAINS * STEPS * omp_get_max_threads();
}

static void report(double (*pass)(void)) {
  double best = 0, work = 0, seconds = 0;
  for (int i = 0; i < 20; i++) {
    double start = omp_get_wtime(), done = pass(), took = omp_get_wtime() - start;
    if (done / took > best) best = done / took;
    work += done, seconds += took;
  }
  printf("%.2f %.2f\n", best / 1e9, work / seconds / 1e9);
}

int main(void) {
  words = aligned_alloc(64, 8L * WORDS);
#pragma omp parallel for
  for (long i = 0; i < WORDS; i++) words[i] = i;
  report(read_words);
  report(multiply_add);
}
