// A move that has no rows. One thread reads an element from every source before
// it writes that element anywhere, so a destination may be a source.
#pragma once
#include "operand.cuh"

// A warp takes adjacent vectors. One address then serves them all.
INLINE void copyAdjacent(const Move& m, const Operand* src, const Tile& tile) {
  constexpr int U = 8, WARP_BYTES = 32 * 16;
  using Vector = Pack<F32, 4>;
  int size = src[0].size;
  auto find = [&](const Operand& o, i64 byte) { return origin(o, tile, size) + byte; };
  i64 end = tile.end * size;
  ROLLED for (i64 byte = tile.first * size + tile.thread / 32 * U * WARP_BYTES + laneIndex() * 16; byte < end; byte += tile.threads * U * 16) {
    int left = min(end - byte, (i64)U * WARP_BYTES);
    Vector vectors[U];
    const char* from = find(src[0], byte);
    UNROLL for (int u = 0; u < U; u++) vectors[u] = Vector::load<VECTORS>(from + u * WARP_BYTES, u * WARP_BYTES < left, STREAMS);
    ROLLED for (int d = 1; d <= m.destinations; d++) {
      char* to = find(src[d], byte);
      UNROLL for (int u = 0; u < U; u++) vectors[u].store<VECTORS>(to + u * WARP_BYTES, u * WARP_BYTES < left, streamsTo(src[d]));
    }
  }
}

// The same, for operands that may have runs.
INLINE void copyVectors(const Move& m, const Operand* src, const Tile& tile, int perVector) {
  constexpr int U = 8;
  using Vector = Pack<F32, 4>;
  int step = tile.threads * perVector;
  ROLLED for (i64 i = tile.first + tile.thread * perVector; i < tile.end; i += U * step) {
    char* at[U];
    Vector vectors[U];
    locate(src[0], src[0].size, tile, i, step, at);
    UNROLL for (int u = 0; u < U; u++) vectors[u] = Vector::load<VECTORS>(at[u], i + u * step < tile.end, STREAMS);
    ROLLED for (int d = 0; d < m.destinations; d++) {
      locate(src[1 + d], src[0].size, tile, i, step, at);
      UNROLL for (int u = 0; u < U; u++) vectors[u].store<VECTORS>(at[u], i + u * step < tile.end, streamsTo(src[1 + d]));
    }
  }
}

template <int T> INLINE void combineVectors(const Move& m, const Operand* src, const Tile& tile) {
  constexpr int N = 16 / SIZE_OF<T>, U = 16 / N, BATCH = 4;
  int step = tile.threads * N;
  ROLLED for (i64 i = tile.first + tile.thread * N; i < tile.end; i += U * step) {
    int counts[U];
    UNROLL for (int u = 0; u < U; u++) counts[u] = i + u * step < tile.end;
    auto find = [&](const Operand& o, int bits, char* (&at)[U]) { locate(o, bits / 8, tile, i, step, at); };
    float v[U * N];
    combinePacks<T, N, BATCH, VECTORS>(m, m.reduce, src, counts, find, v);
    finishMean(m, v);
    if (T != F32 && m.reround) {
      UNROLL for (int u = 0; u < U; u++) Pack<T, N>::encode(v + u * N).decode(v + u * N);
    }
    spreadPacks<N, VECTORS>(m, src + m.sources, counts, find, v);
  }
}

// Takes any types at any alignment, from element from on.
INLINE void moveSingly(const Move& m, const Operand* src, const Tile& tile, i64 from) {
  constexpr int U = 4;
  int step = tile.threads;
  ROLLED for (i64 i = from + tile.thread; i < tile.end; i += U * step) {
    char* at[U];
    u64 bits[U];
    auto read = [&](const Operand& o) {
      locate(o, o.size, tile, i, step, at);
      UNROLL for (int u = 0; u < U; u++) bits[u] = i + u * step < tile.end ? readBits(at[u], o.size) : 0;
    };
    auto reduceIn = [&](auto zero) {
      decltype(zero) v[U], x[U];
      UNROLL for (int u = 0; u < U; u++) neutral(m.reduce, v[u]);
      ROLLED for (int s = 0; s < m.sources; s++) {
        read(src[s]);
        UNROLL for (int u = 0; u < U; u++) decodeBits(m.srcType, bits[u], x[u]);
        combine(m.reduce, v, x);
      }
      finishMean(m, v);
      if (m.reround) {
        UNROLL for (int u = 0; u < U; u++) decodeBits(m.srcType, encodeBits(m.srcType, v[u]), v[u]);
      }
      UNROLL for (int u = 0; u < U; u++) bits[u] = encodeBits(m.dstType, v[u]);
    };
    if (!IRREGULAR || m.copies) read(src[0]);
    else if (isInteger(m.srcType)) reduceIn(0ll);
    else reduceIn(0.0f);
    ROLLED for (int d = 0; d < m.destinations; d++) {
      const Operand& o = src[m.sources + d];
      locate(o, o.size, tile, i, step, at);
      UNROLL for (int u = 0; u < U; u++)
        if (i + u * step < tile.end) writeBits(at[u], o.size, bits[u]);
    }
  }
}

// unaligned has a bit for each buffer whose address rules out vectors. Unless
// the variant is IRREGULAR, only a copy is ever more than whole vectors.
INLINE void moveElements(const Move& m, const Operand* src, const Tile& tile, u32 unaligned) {
  Tile body = tile;
  body.end = tile.first;
  if (m.perVector != 0 && (m.buffers & unaligned) == 0) {
    body.end += (tile.end - tile.first) & -(i64)m.perVector;
    if (m.copies) IRREGULAR ? copyVectors(m, src, body, m.perVector) : copyAdjacent(m, src, body);
    else withSource(m.srcType, [&](auto t) {
      if constexpr (!IS_CODE<t.type>) combineVectors<t.type>(m, src, body);
    });
  }
  if (body.end < tile.end) moveSingly(m, src, tile, body.end);
}
