// The gradient of a cross-entropy with respect to its logits.
#include "grid.cuh"
#include "numbers.cuh"

extern "C" __global__ void cross_entropy(const __grid_constant__ CrossEntropyGradient p) {
  admitNext();
  Cell c = threadCell(p.rows, p.cols);
  awaitPrevious();
  if (c.count == 0) return;
  i64 at = c.row * p.cols + c.column, target = global<int>(p.targets)[c.row] - p.first - c.column;
  float v[8], weight = global<float>(p.weights)[c.row], total = global<float>(p.logSumExps)[c.row];
  Numbers<F32>::load(p.logits, at, c.count).decode(v);
  UNROLL for (int i = 0; i < 8; i++) v[i] = weight == 0 ? 0.0f : (expf(v[i] - total) - (i == target ? 1.0f : 0.0f)) * weight;
  Elements::store(p.dst, at, c.count, v);
}
