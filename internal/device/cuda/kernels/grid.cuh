// Deals a matrix out in packs of 8, one to each thread.
#pragma once
#include "pack.cuh"

struct Cell {
  i64 row, column;
  int count;  // 0 past the last row
};

INLINE Cell threadCell(i64 rows, i64 cols) {
  u64 packs = (cols + 7) / 8;
  i64 row = gridThread() / packs, column = (gridThread() - row * packs) * 8;
  return {row, column, row < rows ? packCount(column, cols) : 0};
}
