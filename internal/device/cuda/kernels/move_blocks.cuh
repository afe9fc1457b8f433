// A move with a block codec on either side; see device.Codec.
//
// Four neighbouring threads take a block, 8 values each. In a slot, a tile is
// each thread's codes and then each block's scale, which keeps both aligned.
#pragma once
#include "operand.cuh"

struct BlockPlace {
  char* codes;
  u16* scale;
};

// Locates the 8 values from element i on.
INLINE BlockPlace findBlock(const Operand& o, int bits, const Tile& tile, i64 i) {
  char* start = o.base + tile.slot;
  i64 blocks = (tile.end - tile.first + BLOCK_VALUES - 1) / BLOCK_VALUES, at = i - tile.first;
  return {start + at / 8 * bits, global<u16>(start + blocks * (BLOCK_VALUES / 8) * bits) + at / BLOCK_VALUES};
}

INLINE void decodeBlock(BlockPlace from, int bits, int type, float (&v)[8]) {
  const u16* halves = global<u16>(from.codes);
  u64 codes = bits == 8 ? *global<u64>(from.codes) : bits == 4 ? *global<u32>(from.codes) : halves[0] | (u64)halves[1] << 16 | (u64)halves[2] << 32;
  float d = widen<BF16>(*from.scale), limit = type == F16 ? 65504.0f : type == BF16 ? 0x1.fep127f : 0x1.fffffep127f;
  UNROLL for (int i = 0; i < 8; i++) {
    int code = (int)(codes >> i * bits & (1 << bits) - 1) - (1 << bits - 1);
    v[i] = code == 0 && d == d ? 0.0f : code * d;
    takeMin(v[i], limit);
    takeMax(v[i], -limit);
  }
}

// The whole warp calls it. It returns this thread's codes and its block's scale.
INLINE u64 encodeBlock(const float (&v)[8], int bits, u16& scale) {
  float high = 0, low = 0;
  UNROLL for (int i = 0; i < 8; i++) takeMax(high, v[i]), takeMin(low, v[i]);
  high = acrossLanes<BLOCK_VALUES / 8>(high, [](float a, float b) { return takeMax(a, b), a; });
  low = acrossLanes<BLOCK_VALUES / 8>(low, [](float a, float b) { return takeMin(a, b), a; });

  int r = 1 << bits - 1;
  float largest = fabsf(high >= -low ? high : low);
  bool finite = largest < INFINITY;
  // A subnormal quotient may itself have been rounded down.
  scale = __float_as_uint(largest / r) + 0xffff >> 16;
  scale += widen<BF16>(scale) * r < largest;
  scale = !finite ? 0x7fc0 : high >= -low ? scale | 0x8000 : scale;

  float d = widen<BF16>(scale);
  u64 codes = 0;
  UNROLL for (int i = 0; i < 8; i++) {
    int code = finite && largest > 0 ? min(max(__float2int_rn(v[i] / d), -r), r - 1) : 0;
    codes |= (u64)(code + r) << i * bits;
  }
  return codes;
}

INLINE void storeCodes(char* p, int bits, u64 codes) {
  if (bits == 8) *global<u64>(p) = codes;
  else if (bits == 4) *global<u32>(p) = codes;
  else UNROLL for (int i = 0; i < 3; i++) global<u16>(p)[i] = codes >> 16 * i;
}

INLINE void moveBlocks(const Move& m, const Operand* src, const Tile& tile) {
  const Operand* dst = src + m.sources;
  // Warps stay whole to the end, for the shuffles.
  ROLLED for (i64 base = tile.first + tile.thread / 32 * 256; base < tile.end; base += tile.threads * 8) {
    i64 i = base + laneIndex() * 8;
    int count = packCount(i, tile.end);
    bool inBlock = i / BLOCK_VALUES * BLOCK_VALUES < tile.end;

    float v[8];
    UNROLL for (int k = 0; k < 8; k++) neutral(m.reduce, v[k]);
    ROLLED for (int s = 0; s < m.sources; s++) {
      float x[8] = {};
      if (m.srcCodec == 0) readPack<EITHER>(m.srcType, origin(src[s], tile, src[s].size), i, count, x);
      else if (inBlock) decodeBlock(findBlock(src[s], m.srcCodec, tile, i), m.srcCodec, m.srcType, x);
      combine(m.reduce, v, x);
    }
    finishMean(m, v);

    if (m.dstCodec == 0) {
      ROLLED for (int d = 0; d < m.destinations; d++) writePack(m.dstType, origin(dst[d], tile, dst[d].size), i, count, v);
      continue;
    }
    u16 scale;
    u64 codes = encodeBlock(v, m.dstCodec, scale);
    ROLLED for (int d = 0; inBlock && d < m.destinations; d++) {
      BlockPlace to = findBlock(dst[d], m.dstCodec, tile, i);
      storeCodes(to.codes, m.dstCodec, codes);
      if (i % BLOCK_VALUES == 0) *to.scale = scale;
    }
  }
}
