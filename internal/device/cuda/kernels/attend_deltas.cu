// What attention's backward pass needs of each query: the log of its softmax's denominator, with
// any sink, and the weighted mean of its weights' gradients. A warp takes one head of one token.
#include "attend_gradient.cuh"

extern "C" __global__ void attend_deltas(const __grid_constant__ AttendGradient p) {
  admitNext();
  awaitPrevious();
  i64 query = gridThread() / 32, token = query / p.queries.heads, head = query % p.queries.heads;
  if (token >= p.tokens) return;
  float delta = 0;
  for (int d = laneIndex(); d < p.valueWidth; d += 32)
    delta = fmaf(readElement<TYPE>(p.out, query * p.valueWidth + d), readElement<TYPE>(p.queries.second, query * p.valueWidth + d), delta);
  delta = acrossLanes(delta, Add());
  if (laneIndex() != 0) return;
  float base = global<float>(p.logSumExp)[query];
  if (p.sinks) {
    float sink = global<float>(p.sinks)[head];
    base = fmaxf(base, sink) + log1pf(expf(-fabsf(base - sink)));
    global<float>(p.sinksGradient)[query] = -delta * expf(sink - base);
  }
  if (p.logSumExpGradient) delta -= global<float>(p.logSumExpGradient)[query];
  global<float>(p.bases)[head * p.tokens + token] = base * LOG2_E;
  global<float>(p.deltas)[head * p.tokens + token] = delta;
}
