// Changes a row of logits in each block, as device.Adjust says.
#include "thread.cuh"

INLINE void addOffsets(const Adjust& p, float* x, Words list) {
  const u64* offsets = (const u64*)p.words + list.start;
  for (int i = threadIdx.x; i < list.count; i += blockDim.x) {
    u64 word = offsets[i];
    i64 column = (i64)(u32)word - p.first;
    if (column >= 0 && column < p.cols) x[column] += __uint_as_float((u32)(word >> 32));
  }
}

// Few ids are seen, so a thread takes a word.
INLINE void penalize(const Adjust& p, float* x, Words list, float repetition) {
  const u64* set = (const u64*)p.words + list.start;
  for (i64 w = p.first / 64 + threadIdx.x; w < list.count; w += blockDim.x) {
    for (u64 left = set[w]; left != 0; left &= left - 1) {
      i64 column = 64 * w + (__ffsll((i64)left) - 1) - p.first;
      if (column < 0 || column >= p.cols) continue;
      float v = x[column];
      x[column] = v < 0 ? v * repetition : __fdiv_rn(v, repetition);
    }
  }
}

// Most ids may be forbidden, so a warp takes a word, and its stores are adjacent. It loads 32
// words at once, or would wait on each.
INLINE void forbid(const Adjust& p, float* x, Words list) {
  if (list.count == 0) return;
  const u64* set = (const u64*)p.words + list.start;
  for (i64 first = p.first / 64 + 32 * warpIndex(); 64 * first < p.first + p.cols; first += blockDim.x) {
    u64 own = first + laneIndex() < list.count ? set[first + laneIndex()] : 0;
    for (int i = 0; i < 64; i++) {
      u32 half = __shfl_sync(WHOLE_WARP, (u32)(own >> i % 2 * 32), i / 2);
      i64 column = 64 * first + 32 * i + laneIndex() - p.first;
      if ((half >> laneIndex() & 1) == 0 && column >= 0 && column < p.cols) x[column] = -INFINITY;
    }
  }
}

extern "C" __global__ void __launch_bounds__(ADJUST_THREADS) adjust(const Adjust p) {
  admitNext();
  awaitPrevious();
  const Adjustment a = ((const Adjustment*)p.settings)[blockIdx.x];
  float* x = (float*)p.logits + blockIdx.x * p.cols;
  addOffsets(p, x, a.bias);
  __syncthreads();
  penalize(p, x, a.seen, a.repetition);
  __syncthreads();
  addOffsets(p, x, a.penalties);
  __syncthreads();
  forbid(p, x, a.allowed);
}
