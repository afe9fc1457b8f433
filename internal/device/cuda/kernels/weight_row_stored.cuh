// The WeightRow of a Stored weight, whose format is known to the compiler. A run is in one
// group, or with HALF_RUNS in two, and under one super-scale. Each value is rounded once.
#pragma once
#include "stored.cuh"

constexpr int HIGH_BITS = WEIGHT_TYPE == U5 ? 1 : WEIGHT_TYPE == U6 ? 2 : 0, GROUPS = HALF_RUNS ? 2 : 1;

template <int T> constexpr int ENTRY_SIZE = T == F32 ? 4 : T == F16 || T == BF16 ? 2 : 1;

template <int T> INLINE float entryValue(u32 bits, float absent) {
  if constexpr (T == 0) return absent;
  else if constexpr (T == E8M0) return powerOfTwo(bits);
  else if constexpr (T == U4) return bits;
  else return widen<T>(bits);
}

// A small whole number passes through the low bits of a float whose last place is 1.
constexpr u32 UNIT_PAIR = TYPE == BF16 ? 0x43004300 : 0x64006400, MINUS_ONES = TYPE == BF16 ? 0xbf80bf80 : 0xbc00bc00;

INLINE u32 multiplyAddPairs(u32 a, u32 b, u32 c) {
  if constexpr (TYPE == BF16) asm("fma.rn.bf16x2 %0, %0, %1, %2;" : "+r"(a) : "r"(b), "r"(c));
  else asm("fma.rn.f16x2 %0, %0, %1, %2;" : "+r"(a) : "r"(b), "r"(c));
  return a;
}

// a & mask | b, which the compiler would make two instructions of.
INLINE u32 maskInto(u32 a, u32 mask, u32 b) {
  asm("lop3.b32 %0, %0, %1, %2, 0xea;" : "+r"(a) : "r"(mask), "r"(b));
  return a;
}

INLINE u32 twice(float x) {
  float v[2] = {x, x};
  return Format<TYPE>::encode(v);
}

template <int LOADS> struct WeightRow {
  struct Run {
    Pack<STORED, RUN> codes;
    Pack<I8, 4 * (HIGH_BITS ? HIGH_BITS : 1)> high;
    u32 scale[GROUPS], zero[GROUPS], least[GROUPS], superScale, superLeast;
  };

  const char* next;
  i64 offset;
  u32 firstPack, firstEntry, firstSuper;  // the row's, in their planes
  Run runs[LOADS] = {};

  INLINE void start(const MatVec& p, i64 expertOffset, u32 output, u32 k) {
    StoredRow w = {p.stored, offset = expertOffset, output};
    next = w.pack(p.stored.fields[FIELD_CODES], k / 8), firstPack = output * ((u32)p.inputs / 8);
    firstEntry = w.firstEntry(FIELD_SCALES), firstSuper = w.firstEntry(FIELD_SUPER_SCALES);
  }

  // A run past the end keeps the last one's fields, and meets inputs of 0.
  INLINE void fetch(const MatVec& p, const WeightReader& reader, int u, u32 k, u32 end) {
    const Stored& m = p.stored;
    Run& r = runs[u];
    bool wanted = (k += u * STRIP) < end;
    r.codes = reader.read(next + 64 * u, wanted);
    if (HIGH_BITS && wanted) r.high = r.high.template load<VECTORS>(m.highBits.data + offset + (u64)(firstPack + k / 8) * HIGH_BITS, 1);
    auto read = [&](u32& entry, int field, u32 i, int size) {
      if (wanted) entry = readBits(m.fields[field].data + offset + (u64)i * size, size);
    };
    UNROLL for (int i = 0; i < GROUPS; i++) {
      u32 at = firstEntry + STORED_BAND * __umulhi((m.groupPhase + k) / 8 + 2 * i, m.perGroup);
      read(r.scale[i], FIELD_SCALES, at, ENTRY_SIZE<SCALE_TYPE>);
      if (ZERO_TYPE) read(r.zero[i], FIELD_ZEROS, at, 1);
      if (MINS) read(r.least[i], FIELD_MINS, at, ENTRY_SIZE<SCALE_TYPE>);
    }
    u32 at = firstSuper + STORED_BAND * __umulhi((m.phase + k) / 8, m.perSuper);
    if (SUPER_TYPE) read(r.superScale, FIELD_SUPER_SCALES, at, ENTRY_SIZE<SUPER_TYPE>);
    if (SUPER_TYPE && MINS) read(r.superLeast, FIELD_SUPER_MINS, at, ENTRY_SIZE<SUPER_TYPE>);
  }

  INLINE uint4 values(const MatVec& p, int u, int part) const {
    const Run& r = runs[u];
    int g = HALF_RUNS ? part / 2 : 0;
    float scale = entryValue<SCALE_TYPE>(r.scale[g], 1), v[8];
    if (SUPER_TYPE) scale *= entryValue<SUPER_TYPE>(r.superScale, 1);
    if constexpr (UNSIGNED_CODES) {
      u32 high = HIGH_BITS == 1 ? r.high.words[0] >> 8 * part & 0xff : r.high.words[part / 2 % r.high.WORDS] >> part % 2 * 16 & 0xffff;
      high = (high | high << 16 - 4 * HIGH_BITS) << 4;
      u32 zero = (p.stored.zero + r.zero[g]) * 0x10001 + UNIT_PAIR, pairs[4];
      UNROLL for (int i = 0; i < 4; i++) {
        u32 codes = maskInto(r.codes.words[part] >> 4 * i, 0x000f000f, UNIT_PAIR);
        if (HIGH_BITS) codes = maskInto(high >> HIGH_BITS * i, ((1 << HIGH_BITS) - 1) * 0x00100010, codes);
        pairs[i] = multiplyAddPairs(zero, MINUS_ONES, codes);
      }
      auto each = [&](auto scaled) { return uint4{scaled(pairs[0]), scaled(pairs[1]), scaled(pairs[2]), scaled(pairs[3])}; };
      if constexpr (!MINS && !SUPER_TYPE && SCALE_TYPE == TYPE) {
        return each([&](u32 pair) { return multiplyPairs<TYPE>(pair, r.scale[g] * 0x10001); });
      } else if constexpr (!MINS && !SUPER_TYPE && SCALE_TYPE == F16) {
        // Such a scale is the sum of two bf16s.
        u32 upper = twice(scale), lower = twice(scale - widen<BF16>(upper));
        return each([&](u32 pair) { return multiplyAddPairs(pair, upper, multiplyPairs<BF16>(pair, lower)); });
      }
      UNROLL for (int i = 0; i < 4; i++) Format<TYPE>::decode(pairs[i], v + 2 * i);
    } else {
      eightOf(r.codes, part).decode(v);
      UNROLL for (int i = 0; WEIGHT_TYPE == I8 && i < 8; i++) v[i] -= p.stored.zero + entryValue<ZERO_TYPE>(r.zero[g], 0);
    }
    float least = MINS ? entryValue<SCALE_TYPE>(r.least[g], 0) * entryValue<SUPER_TYPE>(r.superLeast, 1) : -0.0f;
    UNROLL for (int i = 0; i < 8; i++) v[i] = fmaf(v[i], scale, least);
    return inPairs(Pack<TYPE>::encode(v));
  }

  INLINE float scaleOfSum() const { return 1; }
};
