// Takes the gradient back through a norm. A block has one row, which it reads again from the cache.
#include "numbers.cuh"

using Floats = Numbers<F32>;

extern "C" __global__ void norm_gradient(const __grid_constant__ NormGradient p) {
  admitNext();
  awaitPrevious();
  i64 first = (i64)blockIdx.x * p.cols;
  auto eachPack = [&](auto use) {
    ROLLED for (i64 col = 8 * threadIdx.x; col < p.cols; col += 8 * blockDim.x) {
      int count = packCount(col, p.cols);
      float x[8], g[8], w[8];
      Elements::load(p.x, first + col, count).decode(x);
      Elements::load(p.grad, first + col, count).decode(g);
      Floats::load(p.weight, col, count).decode(w);
      use(x, g, w, first + col, count);
    }
  };
  // The mean over the row of a term of each value and its weighted gradient. The whole block calls it.
  auto meanOf = [&](auto term) {
    double sum = 0;
    eachPack([&](float* x, float* g, float* w, i64, int count) {
      UNROLL for (int i = 0; i < 8; i++) sum += i < count ? term((double)x[i], (double)(g[i] * w[i])) : 0.0;
    });
    return acrossTeam(sum, (int)blockDim.x, Add(), 0.0) / p.cols;
  };
  double mean = 0, level = 0;
  if (p.centered) {
    mean = meanOf([](double x, double) { return x; });
    level = meanOf([](double, double g) { return g; });
  }
  double scale = 1 / sqrt(meanOf([&](double x, double) { return (x - mean) * (x - mean); }) + p.eps);
  float along = scale * meanOf([&](double x, double g) { return (x - mean) * g; });
  eachPack([&](float* x, float* g, float* w, i64 at, int count) {
    float terms[8];
    UNROLL for (int i = 0; i < 8; i++) {
      float normalized = (x[i] - mean) * scale;
      terms[i] = g[i] * normalized;
      g[i] = (g[i] * w[i] - (float)level - normalized * along) * (float)scale;
    }
    if (p.terms) Floats::store(p.terms, at, count, terms);
    Elements::store(p.dst, at, count, g);
  });
}
