// Takes one step of AdamW or SGD, in place.
#include "numbers.cuh"

using Floats = Numbers<F32>;

extern "C" __global__ void update(const __grid_constant__ Update p) {
  admitNext();
  awaitPrevious();
  i64 at = 8 * gridThread();
  if (at >= p.count || *global<int>(p.live) == 0) return;
  int count = packCount(at, p.count);
  float rate = *global<float>(p.rate), scale = *global<float>(p.scale), w[8], g[8], m[8], v[8];
  Elements::load(p.values, at, count).decode(w);
  Floats::load(p.grad, at, count).decode(g);
  if (p.master) {
    float master[8], rounded[8];
    Floats::load(p.master, at, count).decode(master);
    Pack<TYPE>::encode(master).decode(rounded);
    UNROLL for (int i = 0; i < 8; i++) w[i] = w[i] == rounded[i] ? master[i] : w[i];
  }
  UNROLL for (int i = 0; i < 8; i++) g[i] *= scale, m[i] = 0;
  if (p.first) Floats::load(p.first, at, count).decode(m);
  if (p.second) {
    float t = (float)*global<int>(p.steps) + 1, root = sqrtf(-expm1f(t * p.beta2.log)), size = rate * root / -expm1f(t * p.beta1.log);
    Floats::load(p.second, at, count).decode(v);
    UNROLL for (int i = 0; i < 8; i++) {
      m[i] = m[i] * p.beta1.beta + g[i] * p.beta1.rest;
      v[i] = v[i] * p.beta2.beta + g[i] * g[i] * p.beta2.rest;
      w[i] = w[i] * (1 - rate * p.decay) - m[i] / (sqrtf(v[i]) + p.eps * root) * size;
    }
    Floats::store(p.second, at, count, v);
  } else {
    UNROLL for (int i = 0; i < 8; i++) {
      m[i] = m[i] * p.beta1.beta + (p.decay == 0 ? g[i] : g[i] + w[i] * p.decay);
      w[i] -= rate * m[i];
    }
  }
  if (p.first) Floats::store(p.first, at, count, m);
  if (p.master) Floats::store(p.master, at, count, w);
  Elements::store(p.values, at, count, w);
}
