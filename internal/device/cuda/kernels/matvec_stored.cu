// X·Wᵀ in float32, for up to 8 rows of floats at any alignment and a Stored weight, which
// widens in registers. A warp makes a few outputs, so that each load of X serves them all.
#include "part.cuh"
#include "stored.cuh"

constexpr int OUTPUTS = STORED_OUTPUTS * 32 / STORED_THREADS, RUN = 16;

extern "C" __global__ __launch_bounds__(STORED_THREADS, 4) void matvec_stored(const __grid_constant__ MatVec p) {
  admitNext();
  awaitPrevious();
  Part<MATVEC_ROWS, STORED_OUTPUTS> own(p);
  i64 first = (i64)own.block * STORED_OUTPUTS + warpIndex() * OUTPUTS;
  if (own.idle() || first >= p.outputs) return;
  float sum[MATVEC_ROWS][OUTPUTS] = {};
  ROLLED for (u32 k = RUN * laneIndex(); k < p.inputs; k += 32 * RUN) {
    float w[OUTPUTS][RUN];
    UNROLL for (int o = 0; o < OUTPUTS; o++) StoredRow{p.stored, own.offset(), min(first + o, p.outputs - 1)}.read(k, p.inputs, w[o]);
    UNROLL for (int row = 0; row < MATVEC_ROWS; row++) {
      if (row >= own.rows()) break;
      UNROLL for (int part = 0; part < RUN; part += 8) {
        float x[8];
        Pack<TYPE>::load<EITHER>(p.x.data + own.inputRow(row) * p.x.rowBytes + (k + part) * SIZE_OF<TYPE>, packCount(k + part, p.inputs)).decode(x);
        UNROLL for (int o = 0; o < OUTPUTS; o++) {
          UNROLL for (int i = 0; i < 8; i++) sum[row][o] = fmaf(x[i], w[o][part + i], sum[row][o]);
        }
      }
    }
  }
  // Each lane writes one result.
  int row = laneIndex() / OUTPUTS, o = laneIndex() % OUTPUTS;
  float result = 0;
  UNROLL for (int i = 0; i < MATVEC_ROWS * OUTPUTS; i++) {
    if (i / OUTPUTS >= own.rows()) break;
    float total = acrossLanes(sum[i / OUTPUTS][i % OUTPUTS], Add());
    if (i == laneIndex()) result = total;
  }
  if (row < own.rows() && first + o < p.outputs) own.write(row, first + o, result);
}
