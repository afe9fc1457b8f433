// Which outputs and rows of a product a block makes.
#pragma once
#include "tile.cuh"

// A block's part of a product: the block'th run of outputs, for all the rows of X. With
// EXPERTS it is for a tile of up to HEIGHT choices of one expert, and cannot start early.
template <int HEIGHT, int OUTPUTS> struct Part {
  const MatVec& p;
  u32 block = blockIdx.x;
  Tile tile = {};

  INLINE Part(const MatVec& p) : p(p) {
    if (!EXPERTS) return;
    u32 across = (p.outputs + OUTPUTS - 1) / OUTPUTS;
    awaitPrevious();
    block %= across, tile = findExpertTile<HEIGHT>(p.routing, blockIdx.x / across);
  }

  INLINE bool idle() const { return EXPERTS && tile.rows == 0; }
  INLINE int rows() const { return EXPERTS ? tile.rows : p.rows; }
  INLINE u32 choice(int row) const { return global<u32>(p.routing.order)[tile.row + row]; }
  template <class Row> INLINE Row inputRow(Row row) const { return EXPERTS ? choice(row) / (u32)p.routing.fanout : row; }
  INLINE int outputRow(int row) const { return EXPERTS ? choice(row) : row; }
  INLINE i64 offset() const { return tile.group * p.routing.stride; }
  INLINE const char* weights() const { return p.w.data + offset(); }
  INLINE const char* scales() const { return p.w.scales + offset(); }
  INLINE float bias(i64 output) const { return global<float>(p.bias)[tile.group * p.outputs + output]; }

  INLINE void write(int row, i64 output, float sum) const {
    if (p.bias) sum += bias(output);
    withFloat(p.dstType, [&](auto t) { writeElement<t.type>(p.dst, outputRow(row) * p.outputs + output, sum); });
  }
};
