// Rounds dense rows of float32s into a weight's.
#include "grid.cuh"

extern "C" __global__ void repack(const __grid_constant__ Repack p) {
  admitNext();
  Cell c = threadCell(p.rows, p.cols);
  awaitPrevious();
  if (c.count == 0) return;
  float v[8];
  readPack<EITHER>(F32, p.src, c.row * p.cols + c.column, c.count, v);
  writePack(p.dstType, p.dst, c.row * p.dstStride + c.column, c.count, v);
}
