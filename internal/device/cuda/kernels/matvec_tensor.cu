// X·Wᵀ for ROW_BANDS bands of 8 rows on the tensor cores, which multiply in TYPE.
// Codes widen in registers. Rows are whole runs, and X's are aligned and have no
// groups. A block makes a tile or two of 16 outputs, and its warps deal out the
// inputs by the cache line.
#include "mma.cuh"
#include "weight_row.cuh"

constexpr int BANDS = ROW_BANDS, TILES = BANDS > 1 ? 2 : 1, OUTPUTS = 16 * TILES;
constexpr int LOADS = CACHE_LINE / 64;  // of each row, in flight at once

extern "C" __global__ __launch_bounds__(32 * (BANDS > 1 ? BANDED_WARPS : WIDE ? STORED_WARPS : MATVEC_WARPS), BANDS == 2 && !GROUPED && !SCALE_TYPE ? 2 : 1)
    void matvec_tensor(const __grid_constant__ MatVec p) {
  extern __shared__ float sums[];  // for each warp, row and output
  u32 g = laneIndex() / 4, t = laneIndex() % 4, warps = blockDim.x / 32, step = warps * LOADS * STRIP, stepBytes = CACHE_LINE * warps;
  u32 k = warpIndex() * LOADS * STRIP + t * RUN, inputs = p.inputs;

  admitNext();
  Part<8 * BANDS, OUTPUTS> own(p);
  if (own.idle()) return;
  auto outputAt = [&](u32 i) { return min(own.block * OUTPUTS + i, (u32)p.outputs - 1); };
  WeightReader reader;
  WeightRow<LOADS> weights[2 * TILES];
  UNROLL for (int r = 0; r < 2 * TILES; r++) {
    weights[r].start(p, own.offset(), outputAt(8 * r + g), k);
    UNROLL for (int u = 0; u < LOADS; u++) weights[r].fetch(p, reader, u, k, inputs);
  }
  float outputScales[2 * TILES];
  UNROLL for (int r = 0; r < 2 * TILES; r++) outputScales[r] = weights[r].scaleOfSum();
  awaitPrevious();
  float rowScale = IS_CODE<INPUT_TYPE> && laneIndex() < own.rows() ? global<float>(p.x.scales)[laneIndex()] : 1;

  // Rows past the last repeat it, which costs no more than leaving them out.
  const char* x[BANDS];
  UNROLL for (int b = 0; b < BANDS; b++) x[b] = p.x.data + (u64)own.inputRow(min(8 * b + g, own.rows() - 1)) * (u32)p.x.rowBytes + k * SIZE_OF<INPUT_TYPE>;
  float sum[TILES][BANDS][4] = {};
  ROLLED while (k - t * RUN < inputs) {
    Pack<INPUT_TYPE, RUN> rows[LOADS][BANDS];
    UNROLL for (int b = 0; b < BANDS; b++) {
      UNROLL for (int u = 0; u < LOADS; u++)
        rows[u][b] = Pack<INPUT_TYPE, RUN>::load<VECTORS>(x[b] + u * STRIP * SIZE_OF<INPUT_TYPE>, k + u * STRIP < inputs);
      x[b] += step * SIZE_OF<INPUT_TYPE>;
    }
    k += step;
    UNROLL for (int r = 0; r < 2 * TILES; r++) weights[r].next += stepBytes;
    UNROLL for (int u = 0; u < LOADS; u++) {
      UNROLL for (int part = 0; part < RUN / 8; part++) {
        uint4 columns[BANDS];
        UNROLL for (int b = 0; b < BANDS; b++) columns[b] = inPairs(eightOf(rows[u][b], part));
        UNROLL for (int tile = 0; tile < TILES; tile++) {
          uint4 upper = weights[2 * tile].values(p, u, part), lower = weights[2 * tile + 1].values(p, u, part);
          UNROLL for (int b = 0; b < BANDS; b++) multiply32<TYPE>(sum[tile][b], upper, lower, columns[b]);
        }
      }
      UNROLL for (int r = 0; r < 2 * TILES; r++) weights[r].fetch(p, reader, u, k, inputs);
    }
  }

  UNROLL for (int tile = 0; tile < TILES; tile++) {
    UNROLL for (int b = 0; b < BANDS; b++) {
      UNROLL for (int i = 0; i < 4; i++) {
        int row = 8 * b + 2 * t + i % 2, r = 2 * tile + i / 2;
        if (row < own.rows()) sums[(warpIndex() * own.rows() + row) * OUTPUTS + 8 * r + g] = sum[tile][b][i] * outputScales[r];
      }
    }
  }
  __syncthreads();
  u32 results = own.rows() * OUTPUTS;
  ROLLED for (u32 i = threadIdx.x; i - laneIndex() < results; i += blockDim.x) {
    float by = IS_CODE<INPUT_TYPE> ? __shfl_sync(WHOLE_WARP, rowScale, i / OUTPUTS) : 1, total = 0;
    u32 output = own.block * OUTPUTS + i % OUTPUTS;
    if (i >= results || output >= p.outputs) continue;
    _Pragma("unroll 4") for (u32 warp = 0; warp < warps; warp++) total += sums[warp * results + i];
    own.write(i / OUTPUTS, output, total * by);
  }
}
