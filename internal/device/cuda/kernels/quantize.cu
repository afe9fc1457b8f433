// Gives an aligned row of TYPE one scale and a byte for each value, in each block.
// The result is that of local.cu, in which so wide a row would be read twice.
#include "scale.cuh"

extern "C" __global__ __launch_bounds__(MAX_TEAM, TYPE == F32 ? 2 : 3) void quantize(const Quantize p) {
  admitNext();
  i64 start = (i64)blockIdx.x * p.width;
  auto eachPack = [&](auto use) {
    UNROLL for (int u = 0; u < QUANTIZE_PACKS; u++) {
      int column = 8 * (u * blockDim.x + threadIdx.x);
      if (column < p.width) use(u, start + column);
    }
  };
  awaitPrevious();
  Pack<TYPE> packs[QUANTIZE_PACKS] = {};
  eachPack([&](int u, i64 i) { packs[u] = Pack<TYPE>::load<VECTORS>(p.src + i * SIZE_OF<TYPE>, 8); });

  // Magnitudes order as their bits do, so they need not be decoded.
  u32 largest = 0;
  UNROLL for (int u = 0; u < QUANTIZE_PACKS; u++) {
    UNROLL for (u32 word : packs[u].words) largest = TYPE == F32 ? max(largest, word & 0x7fffffff) : __vmaxu2(largest, word & 0x7fff7fff);
  }
  if (TYPE != F32) largest = max(largest & 0xffff, largest >> 16);
  float scale = scaleFor(p.codes, __float_as_uint(widen<TYPE>(acrossTeam(largest, blockDim.x, Larger(), 0u))));

  if (threadIdx.x == 0) global<float>(p.scales)[blockIdx.x] = scale;
  eachPack([&](int u, i64 i) {
    float v[8];
    packs[u].decode(v);
    divideByScale<8>(v, scale, true);
    withWholeBytes(p.codes, [&](auto t) {
      if constexpr (IS_CODE<t.type>) Pack<t.type>::encode(v).template store<VECTORS>(p.dst + i, 8);
    });
  });
}
