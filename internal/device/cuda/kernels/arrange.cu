// Gathers the rows of X, in any format, into tiles of TYPE. A thread makes a row of an atom, and
// a block a step of 32 rows.
//
// A lane of the product loads a RUN of neighbouring weights, where the tensor cores want it to
// have pairs that are 8 apart. A sum does not care, so the inputs are put in the weights' order.
#include "row_tile.cuh"

extern "C" __global__ __launch_bounds__(ARRANGE_THREADS) void arrange(const __grid_constant__ MatVec p) {
  constexpr int ROWS = ARRANGE_THREADS / CHUNKS, PARTS = RUN / 8;
  admitNext();
  awaitPrevious();
  u32 step = blockIdx.x % stepsOf(p), item = blockIdx.x / stepsOf(p), index = item / (HEIGHT / ROWS);
  u32 row = item % (HEIGHT / ROWS) * ROWS + threadIdx.x / CHUNKS, chunk = threadIdx.x % CHUNKS;
  Tile tile = findTile(p, index);
  if (row >= tile.rows) return;
  i64 from = EXPERTS ? resultRow(p, tile, row) / (u32)p.routing.fanout : resultRow(p, tile, row);
  Pack<TYPE> ofLane[4];
  UNROLL for (int t = 0; t < 4; t++) {
    u32 k = step * HOPPER_STEP + (chunk / PARTS * 4 + t) * RUN + chunk % PARTS * 8;
    if constexpr (INPUT_TYPE == TYPE) {
      ofLane[t] = Pack<TYPE>::load<EITHER>(p.x.data + from * p.x.rowBytes + 2 * k, packCount(k, p.inputs));
    } else {
      float v[8];
      readValues(p.x, from, k, packCount(k, p.inputs), v);
      ofLane[t] = Pack<TYPE>::encode(v);
    }
  }
  uint4* to = global<uint4>(stepAt(p, index, step) + row / 8 * BAND_BYTES + chunk * ATOM_BYTES) + row % 8 * 4;
  UNROLL for (int i = 0; i < 4; i++) to[swizzled(row, i)] = {ofLane[0].words[i], ofLane[1].words[i], ofLane[2].words[i], ofLane[3].words[i]};
}
