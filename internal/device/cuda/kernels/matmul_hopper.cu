// X·Wᵀ on Hopper, for a weight of codes and a tile of rows that arrange.cu has made. The weight
// is the first matrix of each product: it goes straight from memory to registers, and widens there.
// A block has two warpgroups of 64 outputs, so that one widens while the other multiplies.
//
// With several splits, each sums a range of the inputs into a result of its own.
#include "hopper.cuh"
#include "row_tile.cuh"
#include "weight_row.cuh"

constexpr int STAGES = TILE_STAGES, AHEAD = STAGES - 2, STRIPS = HOPPER_STEP / STRIP, WARPS = HOPPER_OUTPUTS / 16;
// Small tiles leave room for a second block, so each needs half as many strips on their way.
// The largest leave few registers for a format's fields.
constexpr int RESIDENT = HEIGHT > 64 ? 1 : 2, LOADS = HEIGHT > 128 && SCALE_TYPE ? 2 : 4 / RESIDENT;

struct Shared {
  uint4 x[STAGES][STEP_BYTES / 16];
  Ring<STAGES> ring;
};
static_assert(sizeof(Ring<STAGES>) <= HOPPER_BARRIER_BYTES);

// Rows g and g+8 of a warp's weights are neighbouring outputs, so that a lane writes them together.
INLINE void write(const MatVec& p, const Tile& tile, u32 split, u32 output, const float (&scales)[2], const float (&sums)[HEIGHT / 2]) {
  int count = min(packCount(output, p.outputs), 2);
  float bias[2] = {};
  UNROLL for (int r = 0; r < 2; r++)
    if (p.bias && r < count) bias[r] = global<float>(p.bias)[tile.group * p.outputs + output + r];
  withFloat(p.dstType, [&](auto t) {
    char* dst = p.dst + ((i64)split * p.rows * p.outputs + output) * SIZE_OF<t.type>;
    UNROLL for (int i = 0; i < HEIGHT / 4; i++) {
      u32 row = i / 2 * 8 + laneIndex() % 4 * 2 + i % 2;
      float v[2] = {fmaf(sums[i / 2 * 4 + i % 2], scales[0], bias[0]), fmaf(sums[i / 2 * 4 + 2 + i % 2], scales[1], bias[1])};
      if (row < tile.rows) Pack<t.type, 2>::encode(v).template store<EITHER>(dst + resultRow(p, tile, row) * p.outputs * SIZE_OF<t.type>, count);
    }
  });
}

extern "C" __global__ __launch_bounds__(32 * WARPS, RESIDENT) void matmul_hopper(const __grid_constant__ MatVec p) {
  extern __shared__ __align__(1024) char memory[];
  Shared& s = *(Shared*)memory;
  if (threadIdx.x == 0) s.ring.init(1, WARPS), publishStores();
  admitNext();
  if (EXPERTS) awaitPrevious();
  // Blocks that read the same weights start together.
  u32 across = ((u32)p.outputs + HOPPER_OUTPUTS - 1) / HOPPER_OUTPUTS, tiles = gridDim.x / across / p.splits;
  u32 index = EXPERTS ? blockIdx.x / across : blockIdx.x % tiles, item = EXPERTS ? blockIdx.x % across : blockIdx.x / tiles, split = item % p.splits;
  Tile tile = findTile(p, index);
  if (tile.rows == 0) return;
  u32 first = split * stepsOf(p) / p.splits, steps = (split + 1) * stepsOf(p) / p.splits - first;
  u32 k = first * HOPPER_STEP + laneIndex() % 4 * RUN, end = min((first + steps) * HOPPER_STEP, (u32)p.inputs);
  u32 output = item / p.splits * HOPPER_OUTPUTS + threadIdx.x / 4 * 2;

  WeightReader reader;
  WeightRow<LOADS> weights[2];
  float scales[2];
  UNROLL for (int r = 0; r < 2; r++) {
    weights[r].start(p, tile.group * p.routing.stride, min(output + r, (u32)p.outputs - 1), k);
    UNROLL for (int u = 0; u < LOADS; u++) weights[r].fetch(p, reader, u, k, end);
    scales[r] = weights[r].scaleOfSum();
  }
  __syncthreads();
  awaitPrevious();

  // Rows past the tile's last hold anything, and their sums are not written.
  bool fetches = __shfl_sync(WHOLE_WARP, warpIndex(), 0) == 0;
  auto fetchInputs = [&](u32 step) {
    if (!fetches || step >= steps) return;
    Barrier& full = s.ring.acquire(step);
    if (laneIndex() == 0) full.arriveWith(s.x[step % STAGES], stepAt(p, index, first + step), (tile.rows + 7) / 8 * BAND_BYTES);
    __syncwarp();
  };
  ROLLED for (u32 step = 0; step < AHEAD; step++) fetchInputs(step);

  float sums[HEIGHT / 2] = {};
  ROLLED for (u32 step = 0; step < steps;) {
    k += LOADS * STRIP;
    UNROLL for (int r = 0; r < 2; r++) weights[r].next += 64 * LOADS;
    UNROLL for (int lowest = 0; lowest < LOADS; lowest += STRIPS, step++) {
      if (step >= steps) break;
      u32 a[8 * CHUNKS];
      UNROLL for (int chunk = 0; chunk < CHUNKS; chunk++) {
        UNROLL for (int r = 0; r < 2; r++) {
          uint4 w = weights[r].values(p, lowest + chunk / (RUN / 8), chunk % (RUN / 8));
          a[8 * chunk + r] = w.x, a[8 * chunk + 2 + r] = w.y, a[8 * chunk + 4 + r] = w.z, a[8 * chunk + 6 + r] = w.w;
        }
      }
      Atoms x(s.x[step % STAGES], BAND_BYTES);
      pin(a), pin(sums);
      s.ring.await(step);
      beginProducts();
      UNROLL for (int i = 0; i < 2 * CHUNKS; i++) multiplyAdd<TYPE, HEIGHT>(sums, a + 4 * i, x, i / 2 * ATOM_BYTES + i % 2 * 32);
      commitProducts();
      UNROLL for (int u = lowest; u < lowest + STRIPS; u++) {
        UNROLL for (int r = 0; r < 2; r++) weights[r].fetch(p, reader, u, k, end);
      }
      fetchInputs(step + AHEAD);
      awaitProducts<0>(), pin(sums), pin(a);
      s.ring.release(step);
    }
  }
  write(p, tile, split, output, scales, sums);
}
