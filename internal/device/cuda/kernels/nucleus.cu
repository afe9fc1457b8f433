// Finds the floor of a row in each block: the tokens that top-k, top-p and min-p keep
// are those not below it, when scored by their logits. It narrows a range of tokens by
// histograms, whose sums are integers and so do not depend on the order of the atomics.
#include "scored.cuh"

constexpr int BIN_BITS = 11, BINS = 1 << BIN_BITS, THREAD_BINS = BINS / NUCLEUS_THREADS;

// The sum of v over the threads before this one, and over all of them.
INLINE u64 sumBefore(u64 v, u64& total) {
  __shared__ u64 ofWarp[NUCLEUS_THREADS / 32];
  u64 through = v;
  UNROLL for (int step = 1; step < 32; step *= 2) {
    u64 other = __shfl_up_sync(WHOLE_WARP, through, step);
    if (laneIndex() >= step) through += other;
  }
  if (laneIndex() == 31) ofWarp[warpIndex()] = through;
  __syncthreads();
  total = 0;
  UNROLL for (int warp = 0; warp < NUCLEUS_THREADS / 32; warp++) {
    if (warp < warpIndex()) through += ofWarp[warp];
    total += ofWarp[warp];
  }
  return through - v;
}

// Returns the floor of the fewest tokens, from high down to low, that reach topK in
// number or else topP in their share of the probability.
INLINE i64 floorOf(const Sample& p, const Sampling& s, bool byNumber, float top, i64 low, i64 high) {
  __shared__ u32 counts[BINS], lows[BINS], carries[BINS];
  __shared__ u64 stillWanted;
  __shared__ u32 lastBin, lastCount;
  float scale = 1 / s.temperature;
  for (u64 wanted = byNumber ? s.topK : 0;;) {
    u64 span = (u64)high - (u64)low;
    int shift = max(64 - __clzll(span) - BIN_BITS, 0);
    for (int bin = threadIdx.x; bin < BINS; bin += NUCLEUS_THREADS) counts[bin] = lows[bin] = carries[bin] = 0;
    __syncthreads();
    eachOfRow(p.type, p.src, blockIdx.x, p.cols, 0, 1, [&](float x, i64 column) {
      u64 depth = (u64)high - (u64)scored(x, column);
      if (depth > span) return;
      u32 bin = depth >> shift, weight = byNumber ? 1 : __float2uint_rn(expf((x - top) * scale) * 0x1p31f);
      atomicAdd(&counts[bin], 1u);
      // Shared memory adds 32 bits in one instruction, and 64 only in a loop.
      if (weight != 0 && atomicAdd(&lows[bin], weight) + weight < weight) atomicAdd(&carries[bin], 1u);
    });
    __syncthreads();
    u64 mass[THREAD_BINS], own = 0, total;
    UNROLL for (int i = 0; i < THREAD_BINS; i++) {
      int bin = THREAD_BINS * threadIdx.x + i;
      own += mass[i] = (u64)carries[bin] << 32 | lows[bin];
    }
    u64 before = sumBefore(own, total);
    if (wanted == 0) wanted = min(max((u64)ceil(s.topP * (double)total), 1ull), total);
    UNROLL for (int i = 0; i < THREAD_BINS; i++) {
      if (before < wanted && wanted <= before + mass[i]) {
        lastBin = THREAD_BINS * threadIdx.x + i;
        lastCount = counts[lastBin];
        stillWanted = wanted - before;
      }
      before += mass[i];
    }
    __syncthreads();
    u64 above = (u64)lastBin << shift;
    high = (i64)((u64)high - above);
    low = (i64)((u64)high - min(span - above, (1ull << shift) - 1));
    wanted = stillWanted;
    // No two tokens are equal, so a shift of 0 ends it at the latest.
    if (lastCount == 1 || shift == 0) return low;
  }
}

extern "C" __global__ void __launch_bounds__(NUCLEUS_THREADS) nucleus(const Sample p) {
  admitNext();
  awaitPrevious();
  const Sampling s = ((const Sampling*)p.settings)[blockIdx.x];
  bool hasK = s.topK > 0 && s.topK < p.cols;
  i64 floor = NO_TOKEN;
  if (s.temperature != 0 && p.cols > 0 && (hasK || s.topP < 1 || s.minP > 0)) {
    i64 high = NO_TOKEN, notLow = NO_TOKEN;
    eachOfRow(p.type, p.src, blockIdx.x, p.cols, 0, 1, [&](float x, i64 column) {
      high = max(high, scored(x, column));
      notLow = max(notLow, ~scored(x, column));
    });
    high = acrossTeam(high, NUCLEUS_THREADS, Larger(), NO_TOKEN);
    notLow = acrossTeam(notLow, NUCLEUS_THREADS, Larger(), NO_TOKEN);
    float top = valueOf(high);
    if (fabsf(top) < INFINITY) {
      floor = ~notLow;
      if (hasK) floor = floorOf(p, s, true, top, floor, high);
      if (s.topP < 1) floor = floorOf(p, s, false, top, floor, high);
      if (s.minP > 0) floor = max(floor, scored((float)(top + s.temperature * log(s.minP)), ~0u));
    }
  }
  if (threadIdx.x == 0) ((i64*)p.dst)[blockIdx.x] = floor;
}
