// Which queries a block of a prefill kernel takes.
#pragma once
#include "page.cuh"

// One query head of up to PREFILL_ROWS tokens of a run.
struct QueryTile {
  const Attention& p;
  int head, firstRow, rows;

  // Late rows see the most pages, so they go first and short blocks fill the end.
  INLINE QueryTile(const Attention& p, u32 item) : p(p), head(item % p.heads) {
    int run = item / p.heads % p.runs, tile = p.tiles - 1 - item / p.heads / p.runs;
    firstRow = readIndex(p.starts, run) + tile * PREFILL_ROWS;
    rows = min(readIndex(p.starts, run + 1) - firstRow, PREFILL_ROWS);
  }

  INLINE Pages pages() const { return {p, readIndex(p.sequences, firstRow), (p.phase + head) / p.group}; }
  INLINE char* output(int row, int column) const { return p.dst + (((i64)(firstRow + row) * p.heads + head) * VALUE_WIDTH + column) * 2; }

  // Padding is one row, which gets zeros in so many columns.
  INLINE void writePadding(int first, int columns) const {
    if (threadIdx.x < columns) writeElement<TYPE>(output(0, first), threadIdx.x, 0);
    if (wantsLogSumExp(p) && threadIdx.x == 0) writeLogSumExp(p, firstRow, head, 0, 1);
  }

  // The four lanes that share a row each have their own weights, and sum(n, i) for column
  // 8n+2t+i from the first. The whole warp calls it.
  template <int COLUMNS, class Sum> INLINE void write(int row, int first, float top, float weights, Sum sum) const {
    weights = acrossLanes<4>(weights, Add());
    float by = 1 / withSink(p, head, top, weights);
    if (row >= rows) return;
    if (wantsLogSumExp(p) && laneIndex() % 4 == 0) writeLogSumExp(p, firstRow + row, head, top, weights);
    UNROLL for (int n = 0; n < COLUMNS / 8; n++) {
      float v[2] = {sum(n, 0) * by, sum(n, 1) * by};
      char* at = output(row, first + laneIndex() % 4 * 2) + 16 * n;
      if (isAligned(p.dst)) Pack<TYPE, 2>::encode(v).template store<VECTORS>(at, 2);
      else Pack<TYPE, 2>::encode(v).template store<ELEMENTS>(at, 2);
    }
  }
};
