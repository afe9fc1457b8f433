// Hopper's products read a matrix in shared memory as atoms of 8 rows of 4 vectors. Each row has
// its vectors in an order that spreads a column over the banks. What lies so in global memory
// needs only a plain copy.
#pragma once
#include "thread.cuh"

constexpr int ATOM_BYTES = 512;

INLINE u32 swizzled(u32 row, u32 vector) { return vector ^ row % 8 / 2; }
