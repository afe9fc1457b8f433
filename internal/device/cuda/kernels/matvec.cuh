// What the products with a packed weight share. Those of few rows only stream it,
// so they load its start before the previous kernel has ended: a kernel that
// writes a weight is never overlapped, and memory then stays busy through the
// small kernels of a decode step.
#pragma once
#include "part.cuh"
#include "scale.cuh"

// What a load of weights is decoded as. Unsigned codes come in the nibbles of FP4.
constexpr bool UNSIGNED_CODES = WEIGHT_TYPE == U4 || WEIGHT_TYPE == U5 || WEIGHT_TYPE == U6;
constexpr int STORED = UNSIGNED_CODES ? FP4E2M1 : WEIGHT_TYPE == FP4E2M1 && !SCALE_TYPE ? SHUFFLED_FP4 : WEIGHT_TYPE;

// A thread takes this many neighbouring inputs at a time: one load of weights.
constexpr int RUN = WEIGHT_TYPE == F32 ? 8 : 128 / BITS_OF<STORED>;

// A weight is read once per step. Marking it the first to evict leaves the
// caches to activations, KV pages and code. The load is not the read-only kind,
// which the assembler would move to after awaitPrevious.
struct WeightReader {
  u64 policy;

  INLINE WeightReader() { asm("createpolicy.fractional.L2::evict_first.b64 %0, 1.0;" : "=l"(policy)); }

  INLINE Pack<STORED, RUN> read(const char* p, bool wanted) const {
    Pack<STORED, RUN> pack = {};
    UNROLL for (int i = 0; i < pack.WORDS; i += 4) {
      u32* w = pack.words + i;
      if (wanted)
        asm volatile("ld.global.L1::no_allocate.L2::cache_hint.L2::128B.v4.u32 {%0,%1,%2,%3}, [%4], %5;"
                     : "=r"(w[0]), "=r"(w[1]), "=r"(w[2]), "=r"(w[3]) : "l"(p + 4 * i), "l"(policy) : "memory");
    }
    return pack;
  }
};

// Values 8i to 8i+7 of a pack.
template <int T, int N> INLINE Pack<T> eightOf(const Pack<T, N>& pack, int i) {
  Pack<T> part;
  UNROLL for (int w = 0; w < part.WORDS; w++) part.words[w] = pack.words[i * part.WORDS + w];
  return part;
}

// Eight values as pairs of TYPE, for the tensor cores.
template <int T, bool SCALED = false> INLINE uint4 inPairs(const Pack<T>& codes, float scale = 1) {
  const u32* w = codes.words;
  if constexpr (T == TYPE) {
    return {w[0], w[1], w[2], w[3]};
  } else if constexpr (!SCALED && TYPE == F16) {
    uint2 low = Format<T>::halves(w[0]), high = Format<T>::halves(w[1]);
    return {low.x, low.y, high.x, high.y};
  } else {
    float v[8];
    codes.decode(v);
    UNROLL for (int i = 0; SCALED && i < 8; i++) v[i] *= scale;
    return inPairs(Pack<TYPE>::encode(v));
  }
}
