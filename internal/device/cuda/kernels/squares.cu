// Sums the squares of each run of floats, with a block for each.
#include "numbers.cuh"

extern "C" __global__ void squares(const __grid_constant__ Squares p) {
  admitNext();
  awaitPrevious();
  i64 first = (i64)blockIdx.x * SQUARES_RUN, end = min(first + SQUARES_RUN, p.count);
  double sum = 0;
  for (i64 at = first + 8 * threadIdx.x; at < end; at += 8 * blockDim.x) {
    float v[8];
    Elements::load(p.src, at, packCount(at, end)).decode(v);
    UNROLL for (int i = 0; i < 8; i++) sum += (double)v[i] * v[i];
  }
  sum = acrossTeam(sum, (int)blockDim.x, Add(), 0.0);
  if (threadIdx.x == 0) global<float>(p.dst)[blockIdx.x] = sum;
}
