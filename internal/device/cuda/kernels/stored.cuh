// The values of a weight in any format; see device.Format. What the format has is
// decided as the kernel runs, alike in every thread.
#pragma once
#include "scale.cuh"

INLINE bool hasByteCodes(const Stored& m) { return m.fields[FIELD_CODES].size == 8; }

// Where code i of a pack has its bits, in places of their width. With the even codes in one half
// of a word and the odd in the other, a mask finds a pair. FP4's lie in order.
INLINE u32 placeOf(const Stored& m, u32 i) { return hasByteCodes(m) || m.fields[FIELD_CODES].type == FP4E2M1 ? i : i / 2 + i % 2 * 4; }

// One row of a weight, or of the matrix that lies so many bytes after it.
struct StoredRow {
  const Stored& m;
  i64 offset, row;

  INLINE const char* pack(const Plane& p, u32 i) const { return p.data + offset + (row * p.entries + i) * p.size; }

  INLINE i64 firstEntry(int field) const { return (row & -STORED_BAND) * m.fields[field].entries + (row & STORED_BAND - 1); }

  INLINE const char* entryAt(int field, u32 i) const {
    return m.fields[field].data + offset + (firstEntry(field) + i * STORED_BAND) * m.fields[field].size;
  }

  INLINE float entry(int field, u32 i, float absent) const {
    const Plane& p = m.fields[field];
    if (!p.data) return absent;
    u32 bits = readBits(entryAt(field, i), p.size);
    float x = bits;
    if (p.type == E8M0) x = powerOfTwo(bits);
    else if (p.type != U4) decodeBits(p.type, bits, x);
    return x;
  }

  struct Group {
    float zero, scale, least;
  };

  INLINE Group groupOf(u32 column) const {
    u32 group = m.index ? global<u32>(m.index + offset)[column] : m.group ? (m.groupPhase + column) / m.group : 0;
    u32 super = m.super ? (m.phase + column) / m.super : 0;
    return {m.zero + entry(FIELD_ZEROS, group, 0), entry(FIELD_SCALES, group, 1) * entry(FIELD_SUPER_SCALES, super, 1),
            __fmul_rn(entry(FIELD_MINS, group, -0.0f), entry(FIELD_SUPER_MINS, super, 1))};
  }

  INLINE void codes(u32 at, float* v) const {
    const Plane& p = m.fields[FIELD_CODES];
    if (hasByteCodes(m)) {
      withWholeBytes(p.type, [&](auto t) {
        if constexpr (BITS_OF<t.type> == 8) Pack<t.type>::template load<VECTORS>(pack(p, at), 8).decode(v);
      });
      return;
    }
    u32 low = *global<u32>(pack(p, at)), spare = m.highBits.size, high = spare ? readBits(pack(m.highBits, at), spare) : 0;
    if (p.type == FP4E2M1) {
      Format<FP4E2M1>::decode(low, v);
      return;
    }
    UNROLL for (int i = 0; i < 8; i++) v[i % 4 * 2 + i / 4] = low >> 4 * i & 15 | (high >> spare * i & (1 << spare) - 1) << 4;
  }

  // Reads N values from a multiple of N on, which is 8 or 16. Those past the row's end are zeros.
  template <int N> INLINE void read(u32 column, u32 cols, float (&v)[N]) const {
    UNROLL for (int i = 0; i < N; i += 8)
      if (column + i < cols) codes((column + i) / 8, v + i);
    auto value = [](float code, const Group& g) { return __fadd_rn(__fmul_rn(code - g.zero, g.scale), g.least); };
    if (!m.index && m.phase % N == 0) {
      Group g = groupOf(column);
      UNROLL for (int i = 0; i < N; i++) v[i] = column + i < cols ? value(v[i], g) : 0;
      return;
    }
    ROLLED for (int j = 0; j < N; j++) {
      Group g = groupOf(min(column + j, cols - 1));
      UNROLL for (int i = 0; i < N; i++)
        if (i == j) v[i] = column + i < cols ? value(v[i], g) : 0;
    }
  }
};
