// A lane's part of one row of a weight, on its way to the tensor cores, which multiply in TYPE.
//
// The four lanes that share a row each take a RUN of a strip of its inputs. A WeightRow has
// room for LOADS strips on their way. Codes widen in registers, 8 at a time.
#pragma once
#include "matvec.cuh"

constexpr int STRIP = 4 * RUN;

#if SCALE_TYPE
#include "weight_row_stored.cuh"
#else

// MXFP4 becomes bf16 in one multiplication, by 2^126 times its scale. Where that
// would overflow, the whole row's scales are lowered, and its sum makes up for it.
constexpr bool BY_TINY_PAIRS = WEIGHT_TYPE == FP4E2M1 && TYPE == BF16;

INLINE int loweredBy(int largestScale) { return max(largestScale - 128, 0); }

// Every code is exact in TYPE, so a row's scale waits for the sum. A group's multiplies the codes.
template <int LOADS> struct WeightRow {
  const char *next, *scales;
  u32 largestScale;
  Pack<STORED, RUN> runs[LOADS];
  u32 runScales[LOADS] = {};

  // The lane's first run begins at input k. An expert's weight is so many bytes after the first's.
  INLINE void start(const MatVec& p, i64 offset, u32 output, u32 k) {
    next = p.w.data + offset + (u64)output * (u32)p.w.rowBytes + bytesOf(k, BITS_OF<STORED>);
    scales = p.w.scales + offset + (u64)output * (u32)p.w.rowScales * scaleSize(WEIGHT_TYPE);
    if (BY_TINY_PAIRS) largestScale = loadScale(FP4E2M1, scales, p.w.rowScales - 1);
  }

  // Asks for the run that is u strips after next, which is at input k. One past the end is
  // zeros, under whichever scale the last had.
  INLINE void fetch(const MatVec& p, const WeightReader& reader, int u, u32 k, u32 end) {
    bool wanted = k + u * STRIP < end;
    runs[u] = reader.read(next + 64 * u, wanted);
    if (hasPowerScales(WEIGHT_TYPE) && wanted) runScales[u] = global<u8>(scales + k / GROUP_UNIT)[4 * u];
    else if (GROUPED && wanted) runScales[u] = global<u32>(scales)[(k + u * STRIP) / (u32)p.w.group];
  }

  INLINE uint4 values(const MatVec&, int u, int part) const {
    if constexpr (BY_TINY_PAIRS) {
      u32 by = (runScales[u] + 126 - loweredBy(largestScale)) * 0x00800080;
      auto pair = [&](int i) { return multiplyPairs<BF16>(Format<SHUFFLED_FP4>::tinyPair(runs[u].words[part], i), by); };
      return {pair(0), pair(1), pair(2), pair(3)};
    } else {
      return inPairs<STORED, GROUPED>(eightOf(runs[u], part), decodeScale(WEIGHT_TYPE, runScales[u]));
    }
  }

  INLINE float scaleOfSum() const {
    if (BY_TINY_PAIRS) return largestScale == 255 ? NAN : powerOfTwo(127 + loweredBy(largestScale));
    return IS_CODE<STORED> && !GROUPED ? *global<float>(scales) : 1;
  }
};

#endif
