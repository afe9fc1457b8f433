// Writes the values of some rows of a Stored weight: in order, or as embed.cu looks them up.
#include "fault.cuh"
#include "grid.cuh"
#include "stored.cuh"

extern "C" __global__ void dequantize(const __grid_constant__ Dequantize d) {
  const Embed& p = d.embed;
  admitNext();
  Cell c = threadCell(p.count, max(p.cols, 1ll));  // ids are checked even if rows are empty
  awaitPrevious();
  if (c.count == 0) return;
  if (p.tokens && c.column == 0) checkIndex(p.alarm, EMBED_ID, p.tokens, c.row, p.vocabulary);
  i64 row = p.tokens ? global<int>(p.tokens)[c.row] - p.first : c.row;
  int count = packCount(c.column, p.cols);
  float v[8] = {};
  if (row >= 0 && row < p.rows && count > 0) StoredRow{d.src, 0, d.first + row}.read(c.column, p.cols, v);
  writePack(p.dstType, p.dst, c.row * d.dstStride + c.column, count, v);
}
