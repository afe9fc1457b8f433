// Attention's backward pass in float32, for any type and widths. A warp owns one head of one
// token, as a key or as a query, and a lane has every 32nd column.
#include "attend_gradient.cuh"

constexpr int COLUMNS = (WIDE ? MAX_WIDTH : MAX_HEAD_DIM) / 32;

struct Row {
  float values[COLUMNS] = {};

  INLINE void load(const char* array, i64 row, int width) {
    UNROLL for (int i = 0; i < COLUMNS; i++)
      if (32 * i + laneIndex() < width) values[i] = readElement<TYPE>(array, row * width + 32 * i + laneIndex());
  }

  INLINE void store(char* array, i64 row, int width, float scale) const {
    UNROLL for (int i = 0; i < COLUMNS; i++)
      if (32 * i + laneIndex() < width) writeElement<TYPE>(array, row * width + 32 * i + laneIndex(), values[i] * scale);
  }

  INLINE float dot(const Row& other) const {
    float sum = 0;
    UNROLL for (int i = 0; i < COLUMNS; i++) sum = fmaf(values[i], other.values[i], sum);
    return acrossLanes(sum, Add());
  }

  INLINE void add(float factor, const Row& other) {
    UNROLL for (int i = 0; i < COLUMNS; i++) values[i] = fmaf(factor, other.values[i], values[i]);
  }
};

extern "C" __global__ __launch_bounds__(256) void attend_gradient(const __grid_constant__ AttendGradient p) {
  admitNext();
  awaitPrevious();
  i64 row = gridThread() / 32, keyRows = (i64)p.tokens * p.keys.heads;
  if (row >= keyRows + (i64)p.tokens * p.queries.heads) return;
  bool keys = row < keyRows;
  if (!keys) row -= keyRows;
  const AttendSide &own = keys ? p.keys : p.queries, &other = keys ? p.queries : p.keys;
  int token = row / own.heads, head = row % own.heads, position = global<int>(p.positions)[token];
  int first = token - min(own.before, position), last = token + min(own.after, global<int>(p.lengths)[token] - 1 - position);

  Row key, value, keySum, valueSum;  // named for their widths
  key.load(own.first, row, p.keyWidth), value.load(own.second, row, p.valueWidth);
  Met heads = headsMet(p, keys, head);
  ROLLED for (int met = heads.first; met < heads.end; met++) {
    ROLLED for (i64 at = first; at <= last; at++) {
      Row metKey, metValue;
      metKey.load(other.first, at * other.heads + met, p.keyWidth), metValue.load(other.second, at * other.heads + met, p.valueWidth);
      i64 query = keys ? (i64)met * p.tokens + at : (i64)head * p.tokens + token;
      float base = global<float>(p.bases)[query], delta = global<float>(p.deltas)[query];
      float weight = key.dot(metKey), slope = value.dot(metValue);
      if (p.softCap != 0) weigh<true>(p, weight, slope, base, delta);
      else weigh<false>(p, weight, slope, base, delta);
      keySum.add(slope, metKey), valueSum.add(weight, metValue);
    }
  }
  keySum.store(own.gradients[0], row, p.keyWidth, p.scale);
  if (keys) valueSum.store(own.gradients[1], row, p.valueWidth, 1);
}
