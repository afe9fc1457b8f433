// Runs a move on this rank's own buffers, a tile in each block. TYPE is that of
// its rows, or 0 if it has none.
#define STREAMS false
#include "move_elements.cuh"
#include "move_rows.cuh"

extern "C" __global__ __launch_bounds__(TYPE ? MAX_TEAM : LOCAL_THREADS, 2) void local(const __grid_constant__ Local p) {
  extern __shared__ Operand operands[];
  admitNext();
  ROLLED for (int i = threadIdx.x; i < p.count; i += blockDim.x) {
    Operand o = i < INLINE_OPERANDS ? p.operands[i] : ((const Operand*)p.all)[i];
    o.base += (u64)p.buffers[o.buffer];
    operands[i] = o;
  }
  __syncthreads();
  const Move& m = p.move;
  i64 first = blockIdx.x * m.tile;
  Tile tile = {first, min(first + m.tile, m.count), NO_SLOT, (int)threadIdx.x, (int)blockDim.x};
#if TYPE
  if (blockIdx.x == 0) prefetchWeight(m, operands);
  awaitPrevious();
  if (p.rowsAhead) prefetchRows(m, operands, first + p.rowsAhead);
  moveRows<TYPE, ALIGNED, 2>(m, operands, tile);
#else
  awaitPrevious();
  moveElements(m, operands, tile, p.unaligned);
#endif
}
