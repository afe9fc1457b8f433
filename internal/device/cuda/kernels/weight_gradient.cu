// The gradient of one expert's weight, over the rows that the routing gave it. A block
// makes a square tile, and each of its threads 4×4 of that.
#include "pack.cuh"

constexpr int DEPTH = 16, SIDE = GRADIENT_TILE / 4;
static_assert(SIDE * SIDE == GRADIENT_THREADS);

extern "C" __global__ void __launch_bounds__(GRADIENT_THREADS) weight_gradient(const __grid_constant__ WeightGradient p) {
  __shared__ float grads[DEPTH][GRADIENT_TILE], inputs[DEPTH][GRADIENT_TILE];
  admitNext();
  awaitPrevious();
  i64 across = (p.inputs + GRADIENT_TILE - 1) / GRADIENT_TILE;
  i64 output = blockIdx.x / across * GRADIENT_TILE, input = blockIdx.x % across * GRADIENT_TILE;
  i64 first = p.span ? ((const int*)p.span)[0] : 0, end = p.span ? ((const int*)p.span)[1] : p.rows;
  int down = threadIdx.x / SIDE, along = threadIdx.x % SIDE;
  float sums[4][4] = {};
  ROLLED for (i64 top = first; top < end; top += DEPTH) {
    UNROLL for (int step = 0; step < DEPTH * GRADIENT_TILE; step += GRADIENT_THREADS) {
      int k = (step + threadIdx.x) / GRADIENT_TILE, j = (step + threadIdx.x) % GRADIENT_TILE;
      i64 row = top + k;
      grads[k][j] = row < end && output + j < p.outputs ? readElement<TYPE>(p.grad, row * p.stride + output + j) : 0.0f;
      inputs[k][j] = row < end && input + j < p.inputs ? readElement<TYPE>(p.x, row * p.inputs + input + j) : 0.0f;
    }
    __syncthreads();
    UNROLL for (int k = 0; k < DEPTH; k++) {
      UNROLL for (int i = 0; i < 16; i++) sums[i / 4][i % 4] = fmaf(grads[k][down + i / 4 * SIDE], inputs[k][along + i % 4 * SIDE], sums[i / 4][i % 4]);
    }
    __syncthreads();
  }
  UNROLL for (int i = 0; i < 16; i++) {
    i64 n = output + down + i / 4 * SIDE, k = input + along + i % 4 * SIDE;
    if (n >= p.outputs || k >= p.inputs) continue;
    float* dst = global<float>(p.dst) + n * p.inputs + k;
    *dst = p.accumulate ? *dst + sums[i / 4][i % 4] : sums[i / 4][i % 4];
  }
}
