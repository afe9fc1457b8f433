// Writes the values of a matrix in a float type, for cuBLASLt to multiply.
//
// With several terms that type is bf16, and they add up to each value exactly:
// each takes the next 8 bits. A term is a whole matrix, below the one before.
#include "grid.cuh"
#include "scale.cuh"

extern "C" __global__ void expand(const Expand p) {
  admitNext();
  Cell c = threadCell(p.rows, p.cols);
  awaitPrevious();
  if (c.count == 0) return;
  float v[8];
  readValues(p.src, c.row, c.column, c.count, v);
  ROLLED for (int term = 1; term < p.terms; term++, c.row += p.rows) {
    float head[8];
    UNROLL for (int i = 0; i < 8; i++) {
      head[i] = v[i] != v[i] ? NAN : __uint_as_float(__float_as_uint(v[i]) & 0xffff0000);
      v[i] -= head[i];
    }
    writePack(BF16, p.dst, c.row * p.dstStride + c.column, c.count, head);
  }
  writePack(p.dstType, p.dst, c.row * p.dstStride + c.column, c.count, v);
}
