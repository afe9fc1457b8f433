// Finds each row's largest value, with several blocks to a long row.
#include "pack.cuh"

// A key that orders as the values do, with NaN on top, and then by lowest column.
INLINE u64 rankOf(float x, u32 column) {
  u32 bits = __float_as_uint(x + 0.0f);  // −0 ties with 0
  u32 order = x != x ? ~0u : bits >> 31 ? ~bits : bits | 1u << 31;
  return (u64)order << 32 | ~column;
}

extern "C" __global__ void argmax(const ArgMax p) {
  admitNext();
  awaitPrevious();
  i64 row = blockIdx.x / p.splits, split = blockIdx.x % p.splits;
  u64 best = 0;
  ROLLED for (i64 column = 8 * (split * blockDim.x + threadIdx.x); column < p.cols; column += 8ll * p.splits * blockDim.x) {
    int count = packCount(column, p.cols);
    float v[8];
    readPack<EITHER>(p.type, p.src, row * p.cols + column, count, v);
    UNROLL for (int i = 0; i < 8; i++)
      if (i < count) best = max(best, rankOf(v[i], column + i));
  }
  best = acrossTeam(best, blockDim.x, Larger(), 0ull);
  if (p.splits > 1) {
    u64* partials = (u64*)p.split.partials + row * p.splits;
    if (threadIdx.x == 0) partials[split] = best;
    if (!lastToFinish((u32*)p.split.counters + row, p.splits)) return;
    best = acrossTeam(threadIdx.x < p.splits ? partials[threadIdx.x] : 0, blockDim.x, Larger(), 0ull);
  }
  if (threadIdx.x == 0) ((u32*)p.dst)[row] = ~(u32)best;
}
