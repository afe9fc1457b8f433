// Attention for runs of tokens on Hopper, by the method of FlashAttention-3. One warpgroup of a
// block fetches tiles of a few pages. Two others each have half of its queries, and take turns on
// the tensor cores, so that one's softmax runs under the other's products.
#include "hopper.cuh"
#include "query_tile.cuh"

constexpr int KEYS = TILE_PAGES * PAGE_TOKENS, STAGES = TILE_STAGES;
constexpr int KEY_VECTORS = PAGE_TOKENS * HEAD_DIM / 8, VALUE_VECTORS = PAGE_TOKENS * VALUE_WIDTH / 8;
static_assert(PREFILL_ROWS == 2 * 64 && HOPPER_THREADS == 3 * WARPGROUP);

// Each is the first of two named barriers, one for each half of the queries.
constexpr int TURN = 1, QUERIES_LOADED = 3;

struct Shared {
  uint4 queries[2][64 * HEAD_DIM / 8], keys[STAGES][TILE_PAGES][KEY_VECTORS], values[STAGES][TILE_PAGES][VALUE_VECTORS];
  Ring<STAGES> keyRing, valueRing;
};
static_assert(2 * sizeof(Ring<STAGES>) <= HOPPER_BARRIER_BYTES);

// The positions that some query of the block sees.
struct Visible {
  int first, last;

  INLINE int start(int tile) const { return first / PAGE_TOKENS * PAGE_TOKENS + tile * KEYS; }
  INLINE int tiles() const { return (last - start(0)) / KEYS + 1; }
};

// Copies a page of values, with zeros for the positions that no query sees. Those may hold
// NaN, which a weight of 0 would keep.
INLINE void copyVisible(uint4* to, const char* values, int from, Visible visible) {
  int lane = laneIndex(), mine = from + swizzled(lane / 4, lane % 4) * 8;
  u32 keep[4] = {};
  UNROLL for (int i = 0; i < 8; i++)
    if (mine + i >= visible.first && mine + i <= visible.last) keep[i / 2] |= 0xffffu << i % 2 * 16;
  _Pragma("unroll 4") for (int i = lane; i < VALUE_VECTORS; i += 32) {
    uint4 v = from <= visible.last ? __ldcg(global<uint4>(values) + i) : uint4{};
    to[i] = {v.x & keep[0], v.y & keep[1], v.z & keep[2], v.w & keep[3]};
  }
  publishStores();
  __syncwarp();
}

// A warp fetches one page of each tile, and the keys a tile ahead of the values, as they are used.
// Keys past the last page stay as they were, and are masked.
INLINE void fetch(Shared& s, const Pages& pages, Visible visible) {
  int own = warpIndex();
  if (own >= TILE_PAGES) return;
  const char* values = nullptr;
  ROLLED for (u32 tile = 0; tile <= visible.tiles(); tile++) {
    int from = visible.start(tile) + own * PAGE_TOKENS, before = from - KEYS;
    char* keys = pages.keys(min(from, visible.last) / PAGE_TOKENS);
    if (tile < visible.tiles()) {
      Barrier& full = s.keyRing.acquire(tile);
      if (laneIndex() == 0 && from <= visible.last) full.arriveWith(s.keys[tile % STAGES][own], keys, 16 * KEY_VECTORS);
      else if (laneIndex() == 0) full.arrive();
    }
    if (tile > 0) {
      Barrier& full = s.valueRing.acquire(tile - 1);
      uint4* to = s.values[(tile - 1) % STAGES][own];
      if (before >= visible.first && before + PAGE_TOKENS - 1 <= visible.last) {
        if (laneIndex() == 0) full.arriveWith(to, values, 16 * VALUE_VECTORS);
      } else {
        copyVisible(to, values, before, visible);
        if (laneIndex() == 0) full.arrive();
      }
    }
    values = pages.values(keys);
  }
}

// A warpgroup's queries, with their running softmax. A lane has a part of two rows.
struct Queries {
  const Attention& p;
  Shared& s;
  int half, lowest, length;  // the second is the position of the warp's first row
  float top[2] = {-INFINITY, -INFINITY}, weights[2] = {}, rescale[2];
  float scores[KEYS / 2], sums[VALUE_WIDTH / 2] = {};
  u32 shares[KEYS / 4];

  INLINE void load(const QueryTile& tile) {
    constexpr int ACROSS = HEAD_DIM / 8, EACH = 64 * ACROSS / WARPGROUP;
    auto rowOf = [](int i) { return (threadIdx.x % WARPGROUP + i * WARPGROUP) / ACROSS; };
    auto columnOf = [](int i) { return (threadIdx.x % WARPGROUP + i * WARPGROUP) % ACROSS * 8; };
    Pack<TYPE> packs[EACH];
    UNROLL for (int i = 0; i < EACH; i++) {
      int row = 64 * half + rowOf(i);
      packs[i] = Pack<TYPE>::load<EITHER>(headOf(p, tile.firstRow + row, tile.head) + 2 * columnOf(i), row < tile.rows ? 8 : 0);
    }
    UNROLL for (int i = 0; i < EACH; i++) {
      const u32* w = packs[i].words;
      s.queries[half][keyIndex(rowOf(i), columnOf(i)) / 8] = {w[0], w[1], w[2], w[3]};
    }
    publishStores();
    meetAt(QUERIES_LOADED + half, WARPGROUP);
  }

  INLINE void beginScores(u32 tile) {
    Atoms queries(s.queries[half], 16 * HEAD_DIM), keys(s.keys[tile % STAGES], 16 * HEAD_DIM);
    beginProducts();
    multiply<TYPE, KEYS, false>(scores, queries.at(0), keys.at(0));
    UNROLL for (int k = 1; k < HEAD_DIM / 16; k++) {
      u32 at = k / 2 * ATOM_BYTES + k % 2 * 32;
      multiply<TYPE, KEYS, true>(scores, queries.at(at), keys.at(at));
    }
    commitProducts();
  }

  INLINE void beginSums(u32 tile) {
    Atoms values(s.values[tile % STAGES], ATOM_BYTES);
    s.valueRing.await(tile);
    beginProducts();
    UNROLL for (int k = 0; k < KEYS / 16; k++) multiplyAdd<TYPE, VALUE_WIDTH>(sums, shares + 4 * k, values, k / 2 * 16 * VALUE_VECTORS + k % 2 * 32);
    commitProducts();
  }

  // Turns the scores of the tile that begins at a position into weights. The scale is above 0.
  INLINE void weigh(int from) {
    float scale = p.scale * LOG2_E;
    if (!LEAN && p.softCap != 0) {
      UNROLL for (int i = 0; i < KEYS / 2; i++) scores[i] = cappedScore(p, scores[i]);
      scale = 1;
    }
    if (from + KEYS - 1 > lastVisible(p, lowest, length) || from < firstVisible(p, lowest + 15)) {
      UNROLL for (int r = 0; r < 2; r++) {
        int position = lowest + laneIndex() / 4 + 8 * r, mine = from + laneIndex() % 4 * 2;
        int first = firstVisible(p, position) - mine, last = lastVisible(p, position, length) - mine;
        UNROLL for (int i = 0; i < KEYS / 4; i++) {
          int key = i / 2 * 8 + i % 2;
          if (key < first || key > last) ofRow(scores, r, i) = -INFINITY;
        }
      }
    }
    UNROLL for (int r = 0; r < 2; r++) {
      float largest = ofRow(scores, r, 0);
      UNROLL for (int i = 1; i < KEYS / 4; i++) largest = fmaxf(largest, ofRow(scores, r, i));
      float newTop = fmaxf(top[r], acrossLanes<4>(largest, Larger()) * scale), base = baseline(newTop);
      rescale[r] = fastExp2(top[r] - base), top[r] = newTop, weights[r] *= rescale[r];
      UNROLL for (int i = 0; i < KEYS / 4; i++) weights[r] += ofRow(scores, r, i) = fastExp2(fmaf(ofRow(scores, r, i), scale, -base));
    }
  }

  // Readies the weights and the sums for their product. The last one has ended.
  INLINE void prepareSums() {
    UNROLL for (int i = 0; i < KEYS / 4; i++) shares[i] = Format<TYPE>::encode(scores + 2 * i);
    UNROLL for (int i = 0; i < VALUE_WIDTH / 2; i++) sums[i] *= rescale[i / 2 % 2];
    pin(shares), pin(sums);
  }

  static INLINE float& ofRow(float* result, int r, int i) { return result[i / 2 * 4 + 2 * r + i % 2]; }

  // A tile's scores are asked for together with the sums of the one before.
  INLINE void attend(Visible visible) {
    u32 tiles = visible.tiles();
    if (half == 1 && tiles > 1) arriveAt(TURN, 2 * WARPGROUP);
    s.keyRing.await(0);
    beginScores(0);
    awaitProducts<0>(), pin(scores);
    s.keyRing.release(0);
    weigh(visible.start(0));
    prepareSums();
    if (tiles > 1) s.keyRing.await(1);
    ROLLED for (u32 tile = 1; tile < tiles; tile++) {
      meetAt(TURN + half, 2 * WARPGROUP);
      beginScores(tile);
      beginSums(tile - 1);
      if (half == 0 || tile + 1 < tiles) arriveAt(TURN + 1 - half, 2 * WARPGROUP);
      awaitProducts<1>(), pin(scores);
      s.keyRing.release(tile);
      weigh(visible.start(tile));
      // This loop keeps the assembler from moving the next wait above the softmax.
      pin(scores), s.keyRing.await(min(tile + 1, tiles - 1));
      awaitProducts<0>(), pin(sums), pin(scores);
      s.valueRing.release(tile - 1);
      prepareSums();
    }
    beginSums(tiles - 1);
    awaitProducts<0>(), pin(sums);
  }
};

extern "C" __global__ __launch_bounds__(HOPPER_THREADS, 1) void prefill_hopper(const __grid_constant__ Attention p) {
  extern __shared__ __align__(1024) char memory[];
  Shared& s = *(Shared*)memory;
  if (threadIdx.x == 0) s.keyRing.init(TILE_PAGES, 2 * WARPGROUP / 32), s.valueRing.init(TILE_PAGES, 2 * WARPGROUP / 32), publishStores();
  admitNext();
  awaitPrevious();
  QueryTile tile(p, blockIdx.x);
  if (tile.rows <= 0) return;
  Pages pages = tile.pages();
  int start = readIndex(p.positions, tile.firstRow), length = lengthAt(p, tile.firstRow);
  if (pages.sequence < 0) return tile.writePadding(0, VALUE_WIDTH);
  Visible visible = {firstVisible(p, start), lastVisible(p, start + tile.rows - 1, length)};
  __syncthreads();

  // A shuffle tells the compiler that a warp agrees on it.
  int warp = __shfl_sync(WHOLE_WARP, warpIndex(), 0);
  if (warp < 4) {
    shrinkRegisters<40>();
    fetch(s, pages, visible);
  } else {
    growRegisters<232>();
    int row = 16 * (warp - 4);
    Queries queries = {p, s, warp / 4 - 1, start + row, length};
    queries.load(tile);
    queries.attend(visible);
    UNROLL for (int r = 0; r < 2; r++)
      tile.write<VALUE_WIDTH>(row + laneIndex() / 4 + 8 * r, 0, queries.top[r], queries.weights[r], [&](int n, int i) { return queries.sums[4 * n + 2 * r + i]; });
  }
}
