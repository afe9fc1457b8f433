// What a thread knows of its warp, and of the kernels before and after its own.
#pragma once
#include "declarations.cuh"

#define INLINE __device__ __forceinline__
#define UNROLL _Pragma("unroll")
#define ROLLED _Pragma("unroll 1")

constexpr u32 WHOLE_WARP = 0xffffffff;
#define INFINITY __int_as_float(0x7f800000)
#define NAN __int_as_float(0x7fffffff)

INLINE int laneIndex() { return threadIdx.x % 32; }
INLINE int warpIndex() { return threadIdx.x / 32; }
INLINE i64 gridThread() { return (i64)blockIdx.x * blockDim.x + threadIdx.x; }

// From sm_90 on, a kernel may start once every block of the one before it has
// called admitNext or ended. Until awaitPrevious it may read only what no
// kernel writes, and may write nothing. Every kernel calls awaitPrevious in some
// block, so waiting for one kernel is waiting for all before it.
INLINE void admitNext() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;" ::: "memory");
#endif
}

INLINE void awaitPrevious() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

// A prefetch is safe at any time, since the second-level cache is coherent.
INLINE void prefetch(const void* p) { asm volatile("prefetch.global.L2 [%0];" ::"l"(p)); }

// The same for whole vectors, with one instruction, on cards that have it.
INLINE void prefetch(const void* p, u32 bytes) {
#if __CUDA_ARCH__ >= 900
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(p), "r"(bytes));
#endif
}

struct Add {
  template <class V> INLINE V operator()(V a, V b) const { return a + b; }
};

struct Larger {
  template <class V> INLINE V operator()(V a, V b) const { return max(a, b); }
};

// Joins the values of each LANES neighbouring lanes. All get the same bits.
template <int LANES = 32, class V, class Join> INLINE V acrossLanes(V v, Join join) {
  UNROLL for (int step = LANES / 2; step > 0; step /= 2) v = join(v, __shfl_xor_sync(WHOLE_WARP, v, step));
  return v;
}

// Joins the values of each team of neighbouring threads, in an order that
// depends only on the team's size: a power of two from 32 to 512. The whole
// block calls it.
template <class V, class Join> INLINE V acrossTeam(V v, int team, Join join, V neutral) {
  __shared__ V ofWarp[16];
  v = acrossLanes(v, join);
  if (team == 32) return v;
  if (laneIndex() == 0) ofWarp[warpIndex()] = v;
  __syncthreads();
  int warps = team / 32, other = laneIndex() % 16;
  v = other < warps ? ofWarp[(warpIndex() & -warps) + other] : neutral;
  __syncthreads();
  return acrossLanes<16>(v, join);
}

// Reports whether this is the last of so many blocks to get here, and if so
// makes the others' earlier writes visible. The counter returns to zero.
INLINE bool lastToFinish(u32* counter, u32 blocks) {
  __syncthreads();
  bool last = false;
  if (threadIdx.x == 0) {
    u32 before;
    asm volatile("atom.acq_rel.gpu.global.inc.u32 %0, [%1], %2;" : "=r"(before) : "l"(counter), "r"(blocks - 1) : "memory");
    last = before == blocks - 1;
  }
  return __syncthreads_or(last);
}
