// Where a move's elements are, and how its sources combine.
#pragma once
#include "pack.cuh"

// The part of a move that one block runs at a time.
struct Tile {
  i64 first, end;  // elements, or rows for a move on rows
  i64 slot;        // this round's slot, as an offset in any heap
  int thread, threads;  // among those that run it; a move on rows has the whole block
  i64 lastSlot;
};

constexpr i64 NO_SLOT = 0;

// The address of an operand's element 0. A slot has none, as it starts at the
// tile's first element, so this is where it would be.
INLINE char* origin(const Operand& o, i64 slot, i64 bytesBefore) {
  return slot != NO_SLOT && o.space >= SLOT ? o.base + (slot - bytesBefore) : o.base;
}

INLINE char* origin(const Operand& o, const Tile& tile, int size) {
  return origin(o, o.space == LAST_SLOT ? tile.lastSlot : tile.slot, tile.first * size);
}

// A collective STREAMS: what it reads, and what it writes outside the slots, is the
// first to be evicted. That keeps a slot in the cache until the peers have read it.
INLINE bool streamsTo(const Operand& o) { return STREAMS && o.space < SLOT; }

// Finds U elements of a move that has no rows, step apart from element i on.
template <int U> INLINE void locate(const Operand& o, int size, const Tile& tile, i64 i, int step, char* (&at)[U]) {
  char* base = origin(o, tile, size);
  UNROLL for (int u = 0; u < U; u++) at[u] = base + (i + u * step) * size;
  if (!IRREGULAR || o.run == 0) return;
  UNROLL for (int u = 0; u < U; u++) {
    i64 element = i + u * step;
    i64 runs = __umul64hi(2 * element, o.reciprocal);  // the quotient, or one more
    at[u] += (runs - (runs * o.run > element)) * o.gapBytes;
  }
}

// The value that combining with anything leaves that thing: −0 for a sum.
INLINE void neutral(int reduce, float& x) { x = reduce == MAX ? -INFINITY : reduce == MIN ? INFINITY : -0.0f; }
INLINE void neutral(int reduce, i64& x) { x = reduce == MAX ? 1ull << 63 : reduce == MIN ? ~0ull >> 1 : 0; }

INLINE void takeMax(float& a, float b) { asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b)); }
INLINE void takeMin(float& a, float b) { asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b)); }
INLINE void takeSum(float& a, float b) { a += b; }
INLINE void takeMax(i64& a, i64 b) { a = max(a, b); }
INLINE void takeMin(i64& a, i64 b) { a = min(a, b); }
INLINE void takeSum(i64& a, i64 b) { a = (u64)a + (u64)b; }

template <class V, int N> INLINE void combine(int reduce, V (&v)[N], const V (&x)[N]) {
  if (reduce == MAX) {
    UNROLL for (int i = 0; i < N; i++) takeMax(v[i], x[i]);
  } else if (reduce == MIN) {
    UNROLL for (int i = 0; i < N; i++) takeMin(v[i], x[i]);
  } else {
    UNROLL for (int i = 0; i < N; i++) takeSum(v[i], x[i]);
  }
}

// Like withFormat, for only the source types that this variant is built for.
template <class Use> INLINE void withSource(int type, Use use) {
  withFormat(type, [&](auto t) {
    if constexpr (SOURCES >> t.type & 1) use(t);
    else __builtin_unreachable();
  });
}

// Combines U packs of N elements from every source, whose type is T. The loads
// of BATCH sources are in flight together. find(source, bits, at) locates the packs.
template <int T, int N, int BATCH, Access HOW, int U, class Find>
INLINE void combinePacks(const Move& m, int reduce, const Operand* src, const int (&counts)[U], Find find, float (&v)[U * N]) {
  UNROLL for (int i = 0; i < U * N; i++) neutral(reduce, v[i]);
  ROLLED for (int s = 0; s < m.sources; s += BATCH) {
    Pack<T, N> packs[BATCH][U];
    UNROLL for (int b = 0; b < BATCH; b++) {
      if (b > 0 && s + b >= m.sources) break;
      char* at[U];
      find(src[s + b], BITS_OF<T>, at);
      UNROLL for (int u = 0; u < U; u++) packs[b][u] = Pack<T, N>::template load<HOW>(at[u], counts[u], STREAMS);
    }
    UNROLL for (int b = 0; b < BATCH; b++) {
      if (b > 0 && s + b >= m.sources) break;
      float x[U * N];
      UNROLL for (int u = 0; u < U; u++) packs[b][u].decode(x + u * N);
      combine(reduce, v, x);
    }
  }
}

template <class V, int N> INLINE void finishMean(const Move& m, V (&v)[N]) {
  if (m.reduce != MEAN) return;
  UNROLL for (int i = 0; i < N; i++) v[i] /= (V)m.terms;
}

// Encodes U packs of N values once, and stores them in every destination.
template <int N, Access HOW, int U, class Find>
INLINE void spreadPacks(const Move& m, const Operand* dst, const int (&counts)[U], Find find, const float (&v)[U * N]) {
  auto spread = [&](auto t) {
    Pack<t.type, N> packs[U];
    UNROLL for (int u = 0; u < U; u++) packs[u] = Pack<t.type, N>::encode(v + u * N);
    ROLLED for (int d = 0; d < m.destinations; d++) {
      char* at[U];
      find(dst[d], BITS_OF<t.type>, at);
      UNROLL for (int u = 0; u < U; u++) packs[u].template store<HOW>(at[u], counts[u], streamsTo(dst[d]));
    }
  };
  if constexpr (!CODES) withFloat(m.dstType, spread);
  else if constexpr (N < 8) withWholeBytes(m.dstType, spread);
  else withFormat(m.dstType, spread);
}
