// Attention for runs of tokens on the tensor cores. A block takes one query head
// of PREFILL_ROWS tokens, and one slice of its values. Its warps share each page
// through shared memory.
#include "queries.cuh"
#include "query_tile.cuh"

constexpr int THREADS = PREFILL_THREADS, BANDS = PREFILL_ROWS / 8 / (THREADS / 32);
constexpr int KEY_VECTORS = PAGE_TOKENS * HEAD_DIM / 8, VALUE_VECTORS = PAGE_TOKENS * SLICE / 8;

INLINE void copyLater(uint4* shared, const char* source) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"((u32)__cvta_generic_to_shared(shared)), "l"(source) : "memory");
}

extern "C" __global__ __launch_bounds__(THREADS, HEAD_DIM > WARP_COLUMNS ? 1 : 2) void prefill(const __grid_constant__ Attention p) {
  __shared__ uint4 staged[2][KEY_VECTORS + VALUE_VECTORS];
  admitNext();
  awaitPrevious();
  QueryTile tile(p, blockIdx.x / SLICES);
  int column = blockIdx.x % SLICES * SLICE, firstRow = tile.firstRow, rows = tile.rows;
  if (rows <= 0) return;
  Pages pages = tile.pages();
  if (pages.sequence < 0) return tile.writePadding(column, SLICE);

  int start = readIndex(p.positions, firstRow), length = lengthAt(p, firstRow), warpRow = warpIndex() * 8 * BANDS, g = laneIndex() / 4;
  int lowest = start + warpRow, highest = start + min(warpRow + 8 * BANDS, rows) - 1;
  int firstPage = firstVisible(p, start) / PAGE_TOKENS, lastPage = lastVisible(p, start + rows - 1, length) / PAGE_TOKENS;
  auto stage = [&](int page, char* keys) {
    UNROLL for (int i = threadIdx.x; i < max(KEY_VECTORS, VALUE_VECTORS); i += THREADS) {
      if (i < KEY_VECTORS) copyLater(&staged[page & 1][i], keys + 16 * i);
      if (i < VALUE_VECTORS) copyLater(&staged[page & 1][KEY_VECTORS + i], pages.values(keys) + column * PAGE_TOKENS * 2 + 16 * i);
    }
  };
  stage(firstPage, pages.keys(firstPage));
  int next = pages.lookUp(min(firstPage + 1, lastPage));  // a round early, so that nothing waits for it

  Queries<BANDS> queries = {length};
  UNROLL for (int band = 0; band < BANDS; band++) {
    int row = warpRow + 8 * band + g;
    queries.load(band, headOf(p, firstRow + row, tile.head), start + row, row < rows);
  }
  ROLLED for (int page = firstPage; page <= lastPage; page++) {
    // Past the barrier this page has landed, and no warp still reads the last.
    asm volatile("cp.async.wait_all;" ::: "memory");
    __syncthreads();
    if (page < lastPage) stage(page + 1, pages.keysAt(next));
    next = pages.lookUp(min(page + 2, lastPage));
    int from = page * PAGE_TOKENS;
    if (warpRow < rows && from <= lastVisible(p, highest, length) && from + PAGE_TOKENS > firstVisible(p, lowest))
      queries.attend(p, staged[page & 1], staged[page & 1] + KEY_VECTORS, from, lowest, highest);
  }

  UNROLL for (int band = 0; band < BANDS; band++)
    tile.write<SLICE>(warpRow + 8 * band + g, column, queries.top[band], queries.weights[band], [&](int n, int i) { return queries.out(band, n, i); });
}
