// The backward pass of activate.cu, and of an MLP's activation.
#include "grid.cuh"
#include "numbers.cuh"

INLINE void activation(int func, float x, float& value, float& slope) {
  if (func == FUNC_RELU) {
    value = x <= 0 ? 0.0f : x, slope = x > 0 ? 1.0f : 0.0f;
  } else if (func == FUNC_RELUSQUARED) {
    value = x <= 0 ? 0.0f : x * x, slope = x <= 0 ? 0.0f : 2 * x;
  } else if (func == FUNC_GELU) {
    float distribution = 0.5f * erfcf(-0.70710678118654752f * x);
    value = x * distribution, slope = distribution + 0.3989422804014327f * x * expf(-0.5f * x * x);
  } else {  // x times the sigmoid of u, whose own slope is du
    float u = x, du = 1;
    if (func == FUNC_QUICKGELU) u = 1.702f * x, du = 1.702f;
    if (func == FUNC_GELUTANH) u = 1.5957691216057308f * (x + 0.044715f * x * x * x), du = 1.5957691216057308f * (1 + 0.134145f * x * x);
    float sigmoid = 1 / (1 + expf(-u));
    value = x * sigmoid, slope = sigmoid + value * (1 - sigmoid) * du;
  }
}

extern "C" __global__ void activate_gradient(const __grid_constant__ ActivateGradient g) {
  const Activate& p = g.forward;
  admitNext();
  Cell c = threadCell(p.rows, p.cols);
  awaitPrevious();
  if (c.count == 0) return;
  i64 result = c.row * p.cols + c.column, at = c.row * p.cols * (p.gated ? 2 : 1) + c.column;
  Elements gates = Elements::load(p.src, at, c.count), ups = Elements::load(p.src, at + p.cols, p.gated ? c.count : 0);
  float gate[8], up[8], grad[8], weight = p.weights ? ((const float*)p.weights)[c.row] : 1.0f, limit = p.limit == 0 ? INFINITY : p.limit;
  Elements::load(g.grad, result, c.count).decode(grad);
  gates.decode(gate), ups.decode(up);
  UNROLL for (int i = 0; i < 8; i++) {
    float value, slope, factor = p.gated ? minimum(maximum(up[i], -limit), limit) + p.upOffset : 1.0f;
    activation(p.func, minimum(gate[i], limit), value, slope);
    gate[i] = gate[i] > limit ? 0.0f : slope * grad[i] * factor * weight;
    up[i] = fabsf(up[i]) > limit ? 0.0f : value * grad[i] * weight;
    grad[i] = value * grad[i] * factor;
  }
  Elements::store(p.dst, at, c.count, gate);
  if (p.gated) Elements::store(p.dst, at + p.cols, c.count, up);
  if (g.terms) Numbers<F32>::store(g.terms, result, c.count, grad);
}
