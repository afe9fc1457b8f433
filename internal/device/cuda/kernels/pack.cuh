// How elements of each format reach memory: in packs, or one by one.
#pragma once
#include "format.cuh"

// Tells the compiler that an address is global, which it cannot see of one that
// was kept in shared memory. Loads stay coherent: peers write what we read.
template <class V> INLINE V* global(const void* p) {
  __builtin_assume(__isGlobal(p));
  return (V*)p;
}

template <int T> INLINE float readElement(const char* p, i64 i) { return widen<T>(global<typename Format<T>::Code>(p)[i]); }
template <int T> INLINE void writeElement(char* p, i64 i, float x) { global<typename Format<T>::Code>(p)[i] = narrow<T>(x); }

INLINE bool isAligned(const void* p) { return (u64)p % 16 == 0; }

// How a pack reaches memory: in vectors, so that it must be aligned and whole or
// empty; element by element; or in whichever way it turns out to allow.
enum Access { VECTORS, ELEMENTS, EITHER };

// N neighbouring elements, still encoded. Loading and decoding are separate so
// that many loads can be in flight before the first is needed.
template <int T, int N = 8> struct Pack {
  using Code = typename Format<T>::Code;
  static constexpr int PER_WORD = 32 / BITS_OF<T>, WORDS = N / PER_WORD, PLACES = 4 / sizeof(Code), PER_CODE = PER_WORD / PLACES;
  u32 words[WORDS];

  template <Access HOW> static INLINE bool inVectors(const char* p, int count) {
    return HOW == VECTORS ? count > 0 : HOW == EITHER && count >= N && (u64)p % min(4 * WORDS, 16) == 0;
  }

  // Reads the first count elements, which may be none, and zeros for the rest. What
  // is touched only once is the first to be evicted.
  template <Access HOW> static INLINE Pack load(const char* p, int count, bool once = false) {
    Pack pack = {};
    u32* w = pack.words;
    if (inVectors<HOW>(p, count)) {
      if constexpr (WORDS == 1) w[0] = *global<u32>(p);
      if constexpr (WORDS == 2) {
        uint2 v = *global<uint2>(p);
        w[0] = v.x, w[1] = v.y;
      }
      UNROLL for (int i = 0; i + 4 <= WORDS; i += 4) {
        uint4 v = once ? __ldcs(global<uint4>(p) + i / 4) : global<uint4>(p)[i / 4];
        w[i] = v.x, w[i + 1] = v.y, w[i + 2] = v.z, w[i + 3] = v.w;
      }
    } else if (HOW != VECTORS) {
      UNROLL for (int i = 0; i < N / PER_CODE; i++)
        if (i * PER_CODE < count) w[i / PLACES] |= (u32)global<Code>(p)[i] << 32 / PLACES * (i % PLACES);
    }
    return pack;
  }

  template <Access HOW> INLINE void store(char* p, int count, bool once = false) const {
    const u32* w = words;
    auto put = [&](auto* at, auto vector) {
      if (once) __stcs(at, vector);
      else *at = vector;
    };
    if (inVectors<HOW>(p, count)) {
      if constexpr (WORDS == 1) *global<u32>(p) = w[0];
      if constexpr (WORDS == 2) put(global<uint2>(p), uint2{w[0], w[1]});
      UNROLL for (int i = 0; i + 4 <= WORDS; i += 4) put(global<uint4>(p) + i / 4, uint4{w[i], w[i + 1], w[i + 2], w[i + 3]});
    } else if (HOW != VECTORS) {
      UNROLL for (int i = 0; i < N / PER_CODE; i++)
        if (i * PER_CODE < count) global<Code>(p)[i] = w[i / PLACES] >> 32 / PLACES * (i % PLACES);
    }
  }

  INLINE void decode(float* v) const {
    UNROLL for (int i = 0; i < WORDS; i++) Format<T>::decode(words[i], v + i * PER_WORD);
  }

  static INLINE Pack encode(const float* v) {
    Pack pack;
    UNROLL for (int i = 0; i < WORDS; i++) pack.words[i] = Format<T>::encode(v + i * PER_WORD);
    return pack;
  }
};

// The number of elements in the pack of 8 at i, in an array that ends at end.
INLINE int packCount(i64 i, i64 end) { return max(min(end - i, 8ll), 0ll); }

// These move the pack at element i of an array of floats of any type.
template <Access HOW> INLINE void readPack(int type, const char* p, i64 i, int count, float* v) {
  withFloat(type, [&](auto t) { Pack<t.type>::template load<HOW>(p + i * SIZE_OF<t.type>, count).decode(v); });
}

INLINE void writePack(int type, char* p, i64 i, int count, const float* v) {
  withFloat(type, [&](auto t) { Pack<t.type>::encode(v).template store<EITHER>(p + i * SIZE_OF<t.type>, count); });
}

// An element of any type, as the bits of its 1, 2, 4 or 8 bytes.
INLINE u64 readBits(const char* p, int size) {
  return size == 4 ? *global<u32>(p) : size == 2 ? *global<u16>(p) : size == 8 ? *global<u64>(p) : *global<u8>(p);
}

INLINE void writeBits(char* p, int size, u64 bits) {
  if (size == 4) *global<u32>(p) = bits;
  else if (size == 2) *global<u16>(p) = bits;
  else if (size == 8) *global<u64>(p) = bits;
  else *global<u8>(p) = bits;
}

INLINE bool isInteger(int type) { return type == I32 || type == I64; }

INLINE void decodeBits(int type, u64 bits, i64& x) { x = type == I32 ? (int)bits : (i64)bits; }

INLINE void decodeBits(int type, u64 bits, float& x) {
  if (type == F64) x = __longlong_as_double(bits);
  else withWholeBytes(type, [&](auto t) { x = widen<t.type>(bits); });
}

INLINE u64 encodeBits(int type, float x) {
  if (isInteger(type)) return x != x ? 0 : type == I32 ? __float2int_rz(x) : __float2ll_rz(x);
  if (type == F64) return __double_as_longlong(x);
  u64 bits;
  withWholeBytes(type, [&](auto t) { bits = narrow<t.type>(x); });
  return bits;
}

INLINE u64 encodeBits(int type, i64 x) { return isInteger(type) ? x : encodeBits(type, (float)x); }
