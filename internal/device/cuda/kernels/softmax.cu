// Normalises a row in each block.
#include "pack.cuh"

extern "C" __global__ void softmax(const Softmax p) {
  admitNext();
  awaitPrevious();
  i64 start = blockIdx.x * p.cols;
  auto eachPack = [&](auto use) {
    ROLLED for (i64 column = 8 * threadIdx.x; column < p.cols; column += 8 * blockDim.x) {
      int count = packCount(column, p.cols);
      float v[8];
      readPack<EITHER>(p.type, p.src, start + column, count, v);
      UNROLL for (int i = 0; i < 8; i++) v[i] = i < count ? v[i] : -INFINITY;
      use(v, column, count);
    }
  };
  float top = -INFINITY;
  eachPack([&](float* v, i64, int) { UNROLL for (int i = 0; i < 8; i++) top = fmaxf(top, v[i]); });
  top = acrossTeam(top, blockDim.x, Larger(), -INFINITY);
  double total = 0;
  eachPack([&](float* v, i64, int) { UNROLL for (int i = 0; i < 8; i++) total += expf(v[i] - top); });
  float sum = acrossTeam(total, blockDim.x, Add(), 0.0);
  eachPack([&](float* v, i64 column, int count) {
    UNROLL for (int i = 0; i < 8; i++) v[i] = expf(v[i] - top) / sum;
    writePack(p.type, p.dst, start + column, count, v);
  });
}
