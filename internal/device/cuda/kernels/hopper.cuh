// What only sm_90a has: products by a warpgroup of four warps, which read shared memory
// and run behind the threads that ask for them, and the barriers and copies that feed those.
#pragma once
#include "atom.cuh"
#include "pack.cuh"

constexpr int WARPGROUP = 128;

INLINE u32 sharedAddress(const void* p) { return __cvta_generic_to_shared(p); }

// Products and bulk copies see a thread's earlier stores to shared memory only past this.
INLINE void publishStores() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

// Named barriers, for so many threads of a block. Those that only arrive do not wait.
INLINE void meetAt(int name, int threads) { asm volatile("bar.sync %0, %1;" ::"r"(name), "r"(threads) : "memory"); }
INLINE void arriveAt(int name, int threads) { asm volatile("bar.arrive %0, %1;" ::"r"(name), "r"(threads) : "memory"); }

template <int N> INLINE void shrinkRegisters() { asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(N)); }
template <int N> INLINE void growRegisters() { asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(N)); }

// A barrier in shared memory. A phase ends when all its arrivals have come, and all the bytes that they copy.
struct Barrier {
  u64 state;

  INLINE void init(u32 arrivals) { asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(sharedAddress(this)), "r"(arrivals) : "memory"); }
  INLINE void arrive() { asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(sharedAddress(this)) : "memory"); }

  INLINE void arriveWith(void* to, const char* from, u32 bytes) {
    asm volatile(
        "mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;\n"
        "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%2], [%3], %1, [%0];"
        ::"r"(sharedAddress(this)), "r"(bytes), "r"(sharedAddress(to)), "l"(from) : "memory");
  }

  // Waits for a phase, counted from 0, to end. Phase −1 has. Only threads of the block are
  // awaited, so a wait that outlasts its tries is a fault of ours.
  INLINE void await(int phase) {
    asm volatile(
        "{ .reg .pred done; .reg .u32 tries;\n"
        "mov.u32 tries, 0;\n"
        "AGAIN: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;\n"
        "@done bra DONE;\n"
        "add.u32 tries, tries, 1; setp.lt.u32 done, tries, 0x1000000;\n"
        "@done bra AGAIN;\n"
        "trap;\n"
        "DONE: }" ::"r"(sharedAddress(this)), "r"(phase & 1) : "memory");
  }
};

// Stages that a producer fills and consumers read, each in turn.
template <int STAGES> struct Ring {
  Barrier full[STAGES], empty[STAGES];

  INLINE void init(u32 producers, u32 consumers) {
    UNROLL for (int i = 0; i < STAGES; i++) full[i].init(producers), empty[i].init(consumers);
  }

  // Waits for the stage of a turn to be free, and returns where to say that it is full. The
  // whole warp has seen that phase end before any lane can cause the next.
  INLINE Barrier& acquire(u32 turn) {
    empty[turn % STAGES].await(turn / STAGES - 1);
    __syncwarp();
    return full[turn % STAGES];
  }

  INLINE void await(u32 turn) { full[turn % STAGES].await(turn / STAGES); }

  // A warp is one consumer.
  INLINE void release(u32 turn) {
    if (laneIndex() == 0) empty[turn % STAGES].arrive();
  }
};

// A matrix in shared memory. The atoms of each 8 rows are a stride after the last's.
struct Atoms {
  u32 start, stride;  // in vectors

  INLINE Atoms(const void* p, u32 strideBytes) : start((sharedAddress(p) & 0x3ffff) / 16), stride(strideBytes / 16) {}

  // The descriptor of the 16 columns that begin so many bytes on.
  INLINE u64 at(u32 bytes) const {
    constexpr u32 SWIZZLE_64_BYTES = 2u << 30;
    return (u64)(stride | SWIZZLE_64_BYTES) << 32 | (start + bytes / 16);
  }
};

// The compiler takes a product for done once it is asked for. This keeps the uses of its
// registers on their own side of a fence or a wait.
template <int N> INLINE void pin(float (&v)[N]) { UNROLL for (int i = 0; i < N; i++) asm volatile("" : "+f"(v[i])::"memory"); }
template <int N> INLINE void pin(u32 (&v)[N]) { UNROLL for (int i = 0; i < N; i++) asm volatile("" : "+r"(v[i])::"memory"); }

INLINE void beginProducts() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
INLINE void commitProducts() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }
template <int PENDING> INLINE void awaitProducts() { asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(PENDING) : "memory"); }

#define SUMS_8(i) "+f"(d[i]), "+f"(d[i + 1]), "+f"(d[i + 2]), "+f"(d[i + 3]), "+f"(d[i + 4]), "+f"(d[i + 5]), "+f"(d[i + 6]), "+f"(d[i + 7])
#define SUMS_16(i) SUMS_8(i), SUMS_8(i + 8)
#define SUMS_32(i) SUMS_16(i), SUMS_16(i + 16)
#define SUMS_64(i) SUMS_32(i), SUMS_32(i + 32)
#define NAMES_16 "%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15"
#define NAMES_32 NAMES_16 ",%16,%17,%18,%19,%20,%21,%22,%23,%24,%25,%26,%27,%28,%29,%30,%31"
#define NAMES_64 NAMES_32 ",%32,%33,%34,%35,%36,%37,%38,%39,%40,%41,%42,%43,%44,%45,%46,%47,%48,%49,%50,%51,%52,%53,%54,%55,%56,%57,%58,%59,%60,%61,%62,%63"
#define WGMMA_IN(type, columns, sums, operands, ...) \
  asm volatile("wgmma.mma_async.sync.aligned.m64n" #columns "k16.f32." type "." type " {" NAMES_##sums "}, " operands : SUMS_##sums(0) : __VA_ARGS__)
#define WGMMA(...)                                        \
  do {                                                    \
    if constexpr (T == BF16) WGMMA_IN("bf16", __VA_ARGS__); \
    else WGMMA_IN("f16", __VA_ARGS__);                    \
  } while (false)

// These make d the product of 64×16 by the transpose of N×16, or add it. Lane 4g+t of warp w has
// rows 16w+g and 16w+g+8 of it: their columns 8n+2t and 8n+2t+1 are d[4n] to d[4n+3].
template <int T, int N, int ADD> INLINE void multiply(float* d, u64 a, u64 b) {
  static_assert(N == 64 || N == 128);
  if constexpr (N == 64) WGMMA(64, 32, "%32, %33, %34, 1, 1, 0, 0;", "l"(a), "l"(b), "n"(ADD));
  else WGMMA(128, 64, "%64, %65, %66, 1, 1, 0, 0;", "l"(a), "l"(b), "n"(ADD));
}

// The first matrix is in registers, which lie as 16 columns of a result do. The second's begin so many bytes on.
template <int T, int N> INLINE void multiplyAdd(float* d, const u32* a, Atoms b, u32 bytes) {
  static_assert(N % 32 == 0);
  constexpr int TAKEN = N >= 128 ? 128 : N >= 64 ? 64 : 32;
#define INPUTS "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b.at(bytes))
  if constexpr (TAKEN == 128) WGMMA(128, 64, "{%64,%65,%66,%67}, %68, 1, 1, 1, 0;", INPUTS);
  else if constexpr (TAKEN == 64) WGMMA(64, 32, "{%32,%33,%34,%35}, %36, 1, 1, 1, 0;", INPUTS);
  else WGMMA(32, 16, "{%16,%17,%18,%19}, %20, 1, 1, 1, 0;", INPUTS);
  if constexpr (N > TAKEN) multiplyAdd<T, N - TAKEN>(d + TAKEN / 2, a, b, bytes + TAKEN / 8 * 16 * b.stride);
}
