// Packs rows of MXFP4 into a weight, a warp for each. It shuffles the codes, and
// follows the row's scales with the largest of them.
#include "pack.cuh"

extern "C" __global__ void shuffle(const Shuffle p) {
  admitNext();
  awaitPrevious();
  i64 row = gridThread() / 32, groups = p.dst.rowScales - 1;
  if (row >= p.rows) return;
  for (i64 at = 4 * laneIndex(); at < p.dst.rowBytes; at += 4 * 32) {
    u32 word = Pack<FP4E2M1>::load<EITHER>(p.codes + row * p.dst.rowBytes + at, 8).words[0];
    *global<u32>(p.dst.data + row * p.dst.rowBytes + at) = Format<SHUFFLED_FP4>::shuffle(word);
  }
  u8* scales = global<u8>(p.dst.scales) + row * p.dst.rowScales;
  u32 largest = 0;
  for (i64 i = laneIndex(); i < groups; i += 32) largest = max(largest, (u32)(scales[i] = global<u8>(p.scales)[row * groups + i]));
  largest = acrossLanes(largest, Larger());
  if (laneIndex() == 0) scales[groups] = largest;
}
