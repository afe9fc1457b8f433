// Turns the sums that cuBLASLt left into a product's result: adds up those of
// the terms that expand.cu made, scales them, adds the bias, and rounds once.
#include "grid.cuh"

extern "C" __global__ void conclude(const Conclude p) {
  admitNext();
  Cell c = threadCell(p.rows, p.cols);
  awaitPrevious();
  if (c.count == 0) return;
  float v[8] = {}, x[8];
  // Small terms come first. An infinity in the leading one stands alone, since
  // in the others it has met zeros that are no part of the real product.
  ROLLED for (int i = p.rowTerms - 1; i >= 0; i--) {
    ROLLED for (int j = p.colTerms - 1; j >= 0; j--) {
      readPack<EITHER>(F32, p.sums, ((i * p.rows + c.row) * p.colTerms + j) * p.cols + c.column, c.count, x);
      UNROLL for (int k = 0; k < 8; k++) {
        float sum = p.integers ? (float)__float_as_int(x[k]) : x[k];
        v[k] = fabsf(sum) == INFINITY ? sum : v[k] + sum;
      }
    }
  }
  if (p.rowScales) {
    float by = global<float>(p.rowScales)[c.row];
    readPack<EITHER>(F32, p.colScales, c.column, c.count, x);
    UNROLL for (int k = 0; k < 8; k++) v[k] = v[k] * x[k] * by;
  }
  if (p.bias) {
    readPack<EITHER>(F32, p.bias, c.column, c.count, x);
    UNROLL for (int k = 0; k < 8; k++) v[k] += x[k];
  }
  writePack(p.dstType, p.dst, c.row * p.dstStride + c.column, c.count, v);
}
