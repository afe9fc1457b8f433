// Attention's backward pass on the tensor cores. A block owns one head of GRADIENT_ROWS tokens of a
// run, as keys or as queries, and a slice of their gradients' columns. A warp has 16 of the rows.
// The other side's rows pass through shared memory, STEP at a time.
//
// Lane 4g+t has element [j][2h+i] of a product in row g+8h and column 8j+2t+i. Two such fragments
// side by side are the first matrix of the next product, so the weights never leave the registers.
#include "attend_gradient.cuh"
#include "mma.cuh"
#include "tile.cuh"

constexpr int ROWS = GRADIENT_ROWS, THREADS = 2 * ROWS, STEP = HEAD_DIM + VALUE_DIM > GRADIENT_NARROW ? 16 : 32;
// Gradients that are too wide for a warp are cut into slices, and each works out the weights again.
constexpr int SLICES = ((HEAD_DIM > VALUE_DIM ? HEAD_DIM : VALUE_DIM) + WARP_COLUMNS - 1) / WARP_COLUMNS;
constexpr int KEY_SLICE = HEAD_DIM / SLICES, VALUE_SLICE = VALUE_DIM / SLICES;

// Each row is a side's first array and then its second. The padding spreads a column over the banks.
template <int HEIGHT> struct Rows {
  uint4 vectors[HEIGHT][(HEAD_DIM + VALUE_DIM) / 8 + 1];

  INLINE const char* at(int row, int column) const { return (const char*)vectors[row] + 2 * column; }

  // Starts to copy one head of so many tokens. Any rows after those become zeros.
  INLINE void fill(const AttendSide& side, i64 token, int tokens, int head) {
    fillColumns<0, HEAD_DIM>(side.first + (token * side.heads + head) * HEAD_DIM * 2, side.heads, tokens);
    fillColumns<HEAD_DIM, VALUE_DIM>(side.second + (token * side.heads + head) * VALUE_DIM * 2, side.heads, tokens);
  }

  template <int FIRST, int WIDTH> INLINE void fillColumns(const char* corner, int heads, int tokens) {
    constexpr int ACROSS = WIDTH / 8, ALL = HEIGHT * ACROSS;
    UNROLL for (int first = 0; first < ALL; first += THREADS) {
      int row = (first + threadIdx.x) / ACROSS, vector = (first + threadIdx.x) % ACROSS;
      if (ALL % THREADS == 0 || row < HEIGHT)
        startCopy(&vectors[row][FIRST / 8 + vector], corner + (row < tokens ? row * heads * WIDTH * 2 : 0) + 16 * vector, row < tokens);
    }
  }
};

struct Stage {
  Rows<STEP> rows;
  float bases[STEP], deltas[STEP];  // if the rows are queries
};

struct Shared {
  Rows<ROWS> own;
  Stage stages[2];
};
static_assert(sizeof(Shared) == (ROWS + 2 * STEP) * (2 * (HEAD_DIM + VALUE_DIM) + 16) + 2 * STEP * 8 && sizeof(Shared) <= 99 << 10);

INLINE void startCopyFloat(float* to, const float* from) {
  asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"((u32)__cvta_generic_to_shared(to)), "l"(from) : "memory");
}

// Multiplies each of a warp's rows by each that it meets, over some of their columns.
template <int FIRST, int WIDTH> INLINE void dots(float (&sums)[STEP / 8][4], const Rows<ROWS>& own, const Rows<STEP>& met) {
  int lane = laneIndex();
  UNROLL for (int k = FIRST; k < FIRST + WIDTH; k += 16) {
    uint4 a = loadMatrices<false>(own.at(16 * warpIndex() + lane % 16, k + lane / 16 * 8));
    UNROLL for (int j = 0; j < STEP / 16; j++) {
      uint4 b = loadMatrices<false>(met.at(16 * j + lane / 16 * 8 + lane % 8, k + (lane & 8)));
      multiply16<TYPE>(sums[2 * j], {a.x, a.z}, {a.y, a.w}, {b.x, b.y});
      multiply16<TYPE>(sums[2 * j + 1], {a.x, a.z}, {a.y, a.w}, {b.z, b.w});
    }
  }
}

// Adds the rows that are met, from a column on, times their factors.
template <int N> INLINE void accumulate(float (&sums)[N][4], const float (&factors)[STEP / 8][4], const Rows<STEP>& met, int column) {
  int lane = laneIndex();
  UNROLL for (int k = 0; k < STEP / 16; k++) {
    uint2 upper = {Format<TYPE>::encode(factors[2 * k]), Format<TYPE>::encode(factors[2 * k + 1])};
    uint2 lower = {Format<TYPE>::encode(factors[2 * k] + 2), Format<TYPE>::encode(factors[2 * k + 1] + 2)};
    UNROLL for (int j = 0; j < N / 2; j++) {
      uint4 b = loadMatrices<true>(met.at(16 * k + lane % 16, column + 16 * j + lane / 16 * 8));
      multiply16<TYPE>(sums[2 * j], upper, lower, {b.x, b.y});
      multiply16<TYPE>(sums[2 * j + 1], upper, lower, {b.z, b.w});
    }
  }
}

// Writes row g+8h of a warp's sums, which begins at an address.
template <int N> INLINE void writeRow(char* row, const float (&sums)[N][4], int h, float scale) {
  UNROLL for (int j = 0; j < N; j++) {
    float pair[2] = {sums[j][2 * h] * scale, sums[j][2 * h + 1] * scale};
    global<u32>(row)[4 * j + laneIndex() % 4] = Format<TYPE>::encode(pair);
  }
}

template <bool KEYS> INLINE void take(const AttendGradient& p, Shared& shared, u32 item) {
  const AttendSide &own = KEYS ? p.keys : p.queries, &other = KEYS ? p.queries : p.keys;
  int slice = item % SLICES, head = item / SLICES % own.heads, run = item / SLICES / own.heads % p.runs, tile = item / SLICES / own.heads / p.runs;
  // The first keys and the last queries meet the most, so they go first and short blocks fill the end.
  int position = (KEYS ? tile : p.tiles - 1 - tile) * ROWS, start = global<int>(p.starts)[run], length = global<int>(p.starts)[run + 1] - start;
  if (position >= length) return;
  int first = max(position - own.before, 0), end = min(position + ROWS + own.after, length);
  Met heads = headsMet(p, KEYS, head);
  auto fetch = [&](Stage& s, int met, int from) {
    if (met < heads.end) {
      s.rows.fill(other, start + from, end - from, met);
      if (KEYS && threadIdx.x < STEP) {
        i64 query = (i64)met * p.tokens + start + min(from + (int)threadIdx.x, end - 1);
        startCopyFloat(&s.bases[threadIdx.x], (const float*)p.bases + query);
        startCopyFloat(&s.deltas[threadIdx.x], (const float*)p.deltas + query);
      }
    }
    endStage();
  };
  shared.own.fill(own, start + position, length - position, head);
  fetch(shared.stages[0], heads.first, first);

  int lowest = position + 16 * warpIndex(), g = laneIndex() / 4, t = laneIndex() % 4;
  float bases[2] = {}, deltas[2] = {}, keySums[KEY_SLICE / 8][4] = {}, valueSums[VALUE_SLICE / 8][4] = {};
  if constexpr (!KEYS) {
    UNROLL for (int h = 0; h < 2; h++) {
      i64 query = (i64)head * p.tokens + start + min(lowest + g + 8 * h, length - 1);
      bases[h] = global<float>(p.bases)[query], deltas[h] = global<float>(p.deltas)[query];
    }
  }

  int met = heads.first, next = first;
  ROLLED for (int turn = 0; met < heads.end; turn ^= 1) {
    int from = next;
    if ((next += STEP) >= end) next = first, met++;
    awaitStage<2>();
    fetch(shared.stages[turn ^ 1], met, next);
    if (lowest >= length || from > lowest + 15 + own.after || from + STEP - 1 < lowest - own.before) continue;

    const Stage& s = shared.stages[turn];
    float weights[STEP / 8][4] = {}, slopes[STEP / 8][4] = {};
    dots<0, HEAD_DIM>(weights, shared.own, s.rows);
    dots<HEAD_DIM, VALUE_DIM>(slopes, shared.own, s.rows);
    auto each = [&](auto visit) {
      UNROLL for (int j = 0; j < STEP / 8; j++) {
        UNROLL for (int e = 0; e < 4; e++) visit(weights[j][e], slopes[j][e], e / 2, 8 * j + 2 * t + e % 2);
      }
    };
    auto base = [&](int h, int column) { return KEYS ? s.bases[column] : bases[h]; };
    auto delta = [&](int h, int column) { return KEYS ? s.deltas[column] : deltas[h]; };
    if (p.softCap != 0) each([&](float& weight, float& slope, int h, int column) { weigh<true>(p, weight, slope, base(h, column), delta(h, column)); });
    else each([&](float& weight, float& slope, int h, int column) { weigh<false>(p, weight, slope, base(h, column), delta(h, column)); });
    // Rows past the run's end may come to anything, as they reach no other and are not written.
    if (from + STEP > end || from + STEP - 1 > lowest + own.after || from < lowest + 15 - own.before) {
      each([&](float& weight, float& slope, int h, int column) {
        int at = from + column, distance = at - (lowest + g + 8 * h);
        if (at >= end || distance > own.after || distance < -own.before) weight = 0, slope = 0;
      });
    }
    accumulate(keySums, slopes, s.rows, slice * KEY_SLICE);
    if constexpr (KEYS) accumulate(valueSums, weights, s.rows, HEAD_DIM + slice * VALUE_SLICE);
  }
  awaitStage<2>();  // a head that meets none must not leave with copies on their way

  UNROLL for (int h = 0; h < 2; h++) {
    if (lowest + g + 8 * h >= length) continue;
    i64 row = (i64)(start + lowest + g + 8 * h) * own.heads + head;
    writeRow(own.gradients[0] + (row * HEAD_DIM + slice * KEY_SLICE) * 2, keySums, h, p.scale);
    if constexpr (KEYS) writeRow(own.gradients[1] + (row * VALUE_DIM + slice * VALUE_SLICE) * 2, valueSums, h, 1);
  }
}

extern "C" __global__ __launch_bounds__(THREADS, 2) void attend_gradient_tensor(const __grid_constant__ AttendGradient p) {
  extern __shared__ uint4 memory[];
  admitNext();
  awaitPrevious();
  u32 keyBlocks = p.tiles * p.runs * p.keys.heads * SLICES;
  if (blockIdx.x < keyBlocks) take<true>(p, *(Shared*)memory, blockIdx.x);
  else take<false>(p, *(Shared*)memory, blockIdx.x - keyBlocks);
}
