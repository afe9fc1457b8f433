// The tensor cores' product of 16×16 by 16×8, in F16 or BF16 with float32 sums.
//
// Lane 4g+t holds rows g and g+8 of the first matrix, column g of the second,
// and columns 2t and 2t+1 of rows g and g+8 of the result. It holds four places
// of the inner dimension, and since a sum does not care which, a lane may use
// any that it likes so long as both matrices agree. So we give it 8 neighbours,
// one 16-byte load, to spend on two products.
#pragma once
#include "pack.cuh"

#define MMA(type)                                                                                               \
  asm("mma.sync.aligned.m16n8k16.row.col.f32." type "." type ".f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};" \
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])                                              \
      : "r"(upper.x), "r"(lower.x), "r"(upper.y), "r"(lower.y), "r"(column.x), "r"(column.y))

template <int T> INLINE void multiply16(float (&sums)[4], uint2 upper, uint2 lower, uint2 column) {
  if constexpr (T == BF16) MMA("bf16");
  else MMA("f16");
}

// Adds the product over 32 places. upper is from row g and lower from row g+8.
template <int T> INLINE void multiply32(float (&sums)[4], uint4 upper, uint4 lower, uint4 column) {
  multiply16<T>(sums, {upper.x, upper.y}, {lower.x, lower.y}, {column.x, column.y});
  multiply16<T>(sums, {upper.z, upper.w}, {lower.z, lower.w}, {column.z, column.w});
}
