// Attention for single tokens on the tensor cores, where heads are too wide for a warp to hold.
// A block takes up to 16 query heads that share a KV head, and its warps share out the columns
// of each page. So a latent page is read once, for keys and values both.
#include "mma.cuh"
#include "split.cuh"

constexpr int WARPS = DECODE_THREADS / 32, ROWS = WIDE_HEADS / WARPS;
// A warp has every so many chunks of 32 columns.
constexpr int KEY_CHUNKS = (HEAD_DIM / 32 + WARPS - 1) / WARPS, VALUE_CHUNKS = (VALUE_WIDTH / 32 + WARPS - 1) / WARPS;
static_assert(WIDE_HEADS == 16, "the heads are the rows of one product");

INLINE u32 transposed(u32 word) {
  asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %0;" : "+r"(word));
  return word;
}

extern "C" __global__ __launch_bounds__(DECODE_THREADS, 1) void decode_wide(const __grid_constant__ Attention p) {
  __shared__ __align__(16) float dotsOf[WARPS][WIDE_HEADS][PAGE_TOKENS + 4];  // padded, to spare the banks
  __shared__ __align__(16) u16 weightsOf[WIDE_HEADS][PAGE_TOKENS];
  __shared__ float rescale[WIDE_HEADS], topOf[WIDE_HEADS], totalOf[WIDE_HEADS];
  admitNext();
  awaitPrevious();
  WideShare share(p, p.used * p.tiles, blockIdx.x);
  HeadTile<WIDE_HEADS> tile(p, share.item);
  if (share.split >= share.splits || tile.heads <= 0) return;
  int warp = warpIndex(), lane = laneIndex(), g = lane / 4, t = lane % 4;
  auto eachChunk = [&](auto use) {
    UNROLL for (int i = 0; i < KEY_CHUNKS; i++)
      if (WARPS * i + warp < HEAD_DIM / 32) use(i, WARPS * i + warp);
  };
  auto eachValueChunk = [&](auto use) {
    UNROLL for (int i = 0; i < VALUE_CHUNKS; i++)
      if (WARPS * i + warp < VALUE_WIDTH / 32) use(i, WARPS * i + warp);
  };

  Pages pages = {p, share.sequence, tile.kvHead};
  int page = share.firstPage();
  char *keys = summon<DECODE_THREADS>(share, pages, page), *next = summon<DECODE_THREADS>(share, pages, page + share.pageStep());
  uint4 query[2][KEY_CHUNKS] = {};
  eachChunk([&](int i, int chunk) {
    UNROLL for (int half = 0; half < 2; half++) {
      int row = g + 8 * half;
      auto pack = Pack<TYPE>::load<EITHER>(headOf(p, share.token, tile.first + row) + (32 * chunk + 8 * t) * 2, row < tile.heads ? 8 : 0);
      query[half][i] = {pack.words[0], pack.words[1], pack.words[2], pack.words[3]};
    }
  });

  // Each warp keeps the softmax of ROWS heads, with a lane for each position. Of a chunk's
  // sums, a lane has columns 8t+2w and 8t+2w+1 in product w.
  float top[ROWS], weights[ROWS] = {}, sums[VALUE_CHUNKS][4][4] = {};
  UNROLL for (int r = 0; r < ROWS; r++) top[r] = -INFINITY;
  ROLLED for (; keys; page += share.pageStep()) {
    uint4 key[KEY_CHUNKS][4] = {}, value[VALUE_CHUNKS][4] = {};
    eachChunk([&](int i, int chunk) {
      UNROLL for (int j = 0; j < 4; j++) key[i][j] = global<uint4>(keys)[keyVector(j, chunk)];
    });
    if (!LATENT) eachValueChunk([&](int i, int chunk) {
      UNROLL for (int w = 0; w < 4; w++) value[i][w] = global<uint4>(pages.values(keys))[valueVector(4 * chunk + g / 2, 2 * w + g % 2)];
    });
    keys = next, next = summon<DECODE_THREADS>(share, pages, page + 2 * share.pageStep());

    float dots[4][4] = {};
    eachChunk([&](int i, int) {
      UNROLL for (int j = 0; j < 4; j++) multiply32<TYPE>(dots[j], query[0][i], query[1][i], key[i][j]);
    });
    UNROLL for (int half = 0; half < 2; half++) {
      UNROLL for (int j = 0; j < 4; j += 2)
        *(float4*)&dotsOf[warp][g + 8 * half][8 * t + 2 * j] = {dots[j][2 * half], dots[j][2 * half + 1], dots[j + 1][2 * half], dots[j + 1][2 * half + 1]};
    }
    __syncthreads();

    auto sees = [&](int slot) { return page * PAGE_TOKENS + slot >= share.first && page * PAGE_TOKENS + slot <= share.last; };
    UNROLL for (int r = 0; r < ROWS; r++) {
      int row = ROWS * warp + r;
      float dot = 0;
      UNROLL for (int other = 0; other < WARPS; other++) dot += dotsOf[other][row][lane];
      float by, weight = weighLane(p, sees(lane), dot, top[r], weights[r], by);
      weightsOf[row][lane] = narrow<TYPE>(weight);
      if (lane == 0) rescale[row] = by;
    }
    __syncthreads();

    // A position that is not seen may hold NaN, which a weight of 0 would keep.
    u32 keep[4] = {};
    UNROLL for (int i = 0; i < 8; i++)
      if (sees(8 * t + i)) keep[i / 2] |= 0xffffu << i % 2 * 16;
    uint4 upper = *(uint4*)&weightsOf[g][8 * t], lower = *(uint4*)&weightsOf[g + 8][8 * t];
    float by[2] = {rescale[g], rescale[g + 8]};
    eachValueChunk([&](int i, int) {
      UNROLL for (int w = 0; w < 4; w++) {
        uint4 v = value[i][w];
        if constexpr (LATENT) {
          auto word = [&](int j) { return transposed(w == 0 ? key[i][j].x : w == 1 ? key[i][j].y : w == 2 ? key[i][j].z : key[i][j].w); };
          v = {word(0), word(1), word(2), word(3)};
        }
        UNROLL for (int k = 0; k < 4; k++) sums[i][w][k] *= by[k / 2];
        multiply32<TYPE>(sums[i][w], upper, lower, {v.x & keep[0], v.y & keep[1], v.z & keep[2], v.w & keep[3]});
      }
    });
  }

  UNROLL for (int r = 0; r < ROWS; r++) {
    float total = acrossLanes(weights[r], Add());
    if (lane == 0) topOf[ROWS * warp + r] = top[r], totalOf[ROWS * warp + r] = total;
  }
  __syncthreads();
  UNROLL for (int half = 0; half < 2; half++) {
    int row = g + 8 * half;
    if (row >= tile.heads) continue;
    WidePartial* mine = widePartials(p, share.item) + share.split * WIDE_HEADS + row;
    if (p.splits > 1 && warp == 0 && t == 0) mine->top = topOf[row], mine->weights = totalOf[row];
    eachValueChunk([&](int i, int chunk) {
      UNROLL for (int k = 0; k < 8; k++) {
        int d = 32 * chunk + 8 * t + k;
        float sum = sums[i][k / 2][2 * half + k % 2];
        if (p.splits > 1) mine->values[d] = sum;
        else writeResult(share, tile.first, row * VALUE_WIDTH + d, sum, topOf[row], totalOf[row]);
      }
    });
  }
}
