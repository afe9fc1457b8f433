// The KV cache. A page is every head's keys, then every head's values
// unless it is latent.
//
// Within a head, elements lie as the tensor cores want them, so that a page is
// read or copied straight through. HEAD_DIM is 0 for the general kernel, and
// otherwise the width for which the tensor-core kernels are built. Then VALUE_DIM
// is that of the values, or 0 if they are like the keys and apart from them.
#pragma once
#include "atom.cuh"
#include "pack.cuh"

static_assert(PAGE_TOKENS == 32, "a page has a position for each lane");

// A LEAN kernel has a table, values as wide as the keys and apart from them, and no
// log-sum-exp or sinks. It turns whole heads, and norms each alone with no offset. That spares the usual layer some registers.
constexpr bool SAME_WIDTHS = LEAN || (HEAD_DIM != 0 && VALUE_DIM == 0);
constexpr int VALUE_WIDTH = VALUE_DIM ? VALUE_DIM : HEAD_DIM;

INLINE int headDim(const Attention& p) { return HEAD_DIM ? HEAD_DIM : p.headDim; }
INLINE int valueDim(const Attention& p) { return SAME_WIDTHS ? headDim(p) : VALUE_DIM ? VALUE_DIM : p.valueDim; }
INLINE bool isLatent(const Attention& p) { return HEAD_DIM ? LATENT : !LEAN && p.latent; }
INLINE bool wantsLogSumExp(const Attention& p) { return !LEAN && p.logSumExp; }

// For the tensor cores a page is made of atoms. Those of keys have a position in a row, and those of values a column.
INLINE u32 inAtom(u32 row, u32 i) { return row % 8 * 32 + swizzled(row, i / 8) * 8 + i % 8; }

INLINE int keyIndex(u32 position, u32 d) {
  if (HEAD_DIM == 0) return d * PAGE_TOKENS + position;
  return (position / 8 * (HEAD_DIM / 32) + d / 32) * 256 + inAtom(position, d % 32);
}

INLINE int valueIndex(const Attention& p, u32 position, u32 d) {
  if (HEAD_DIM != 0) return d / 8 * 256 + inAtom(d, position);
  return position * (isLatent(p) ? 1 : valueDim(p)) + d * (isLatent(p) ? PAGE_TOKENS : 1);
}

// The vector that lane 4g+t of a warp wants of a chunk of 32 columns of the keys. Tile j of its
// scores has position 8t+2j+i in column 2t+i. So it ends up with the weights of 8 neighbouring
// positions, which one vector of a column of the values matches.
INLINE u32 keyVector(int j, int chunk) {
  u32 g = threadIdx.x % 32 / 4, t = threadIdx.x % 4;
  return (g / 2 * (HEAD_DIM / 32) + chunk) * 32 + (2 * j + g % 2) * 4 + (t ^ j);
}

INLINE u32 valueVector(u32 atom, u32 row) { return atom * 32 + row * 4 + swizzled(row, threadIdx.x % 4); }

// Attention reads the batch before awaitPrevious, which is what would otherwise
// clear stale lines from the first-level cache.
INLINE int readIndex(const char* array, i64 i) { return __ldcg((const int*)array + i); }

// One KV head of one sequence.
struct Pages {
  const Attention& p;
  int sequence, head;

  INLINE int keyBytes() const { return PAGE_TOKENS * headDim(p) * SIZE_OF<TYPE>; }
  INLINE int valueBytes() const { return isLatent(p) ? 0 : PAGE_TOKENS * valueDim(p) * SIZE_OF<TYPE>; }

  INLINE int lookUp(int page) const { return LEAN || p.table ? readIndex(p.table, sequence * p.tableStride + page) : sequence + page; }
  INLINE char* keysAt(i64 stored) const {
    if (SAME_WIDTHS) return p.cache + (stored * 2 * p.kvHeads + head) * keyBytes();
    return p.cache + stored * p.kvHeads * (keyBytes() + valueBytes()) + (i64)head * keyBytes();
  }
  INLINE char* keys(int page) const { return keysAt(lookUp(page)); }
  INLINE char* values(char* keys) const {
    return isLatent(p) ? keys : keys + (i64)p.kvHeads * keyBytes() + (i64)head * (valueBytes() - keyBytes());
  }
};

INLINE char* headOf(const Attention& p, i64 token, int head) {
  return p.q + (token * p.rowHeads + head) * headDim(p) * SIZE_OF<TYPE>;
}

INLINE int firstVisible(const Attention& p, int position) { return p.window ? max(position - p.window + 1, 0) : 0; }

// The length of a token's sequence, where that matters.
INLINE int lengthAt(const Attention& p, int token) { return NON_CAUSAL ? readIndex(p.lengths, token) : 0; }

INLINE int lastVisible(const Attention& p, int position, int length) {
  return !NON_CAUSAL ? position : p.window ? min(position + p.window, length) - 1 : length - 1;
}

// Scores are kept in units of log 2, so that weights are powers of two.
constexpr float LOG2_E = 1.4426950408889634f;

INLINE float fastExp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

INLINE float cappedScore(const Attention& p, float dot) { return p.softCap * tanhf(dot * p.scaleOverCap) * LOG2_E; }

INLINE void writeLogSumExp(const Attention& p, i64 token, int head, float top, float weights) {
  global<float>(p.logSumExp)[token * p.heads + head] = (top + log2f(weights)) / LOG2_E;
}

// What a head's weighted sum is divided by.
INLINE float withSink(const Attention& p, int head, float top, float weights) {
  return !LEAN && p.sinks ? weights + exp2f(global<float>(p.sinks)[head] * LOG2_E - top) : weights;
}

// What to subtract from scores whose largest is top. It is finite even if all
// are masked, so that their weights come out as 0 and not as NaN.
INLINE float baseline(float top) { return top == -INFINITY ? 0 : top; }
