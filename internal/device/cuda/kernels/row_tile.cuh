// The rows of X as matmul_hopper.cu reads them, and arrange.cu writes them.
//
// A tile has room for HEIGHT rows, of one expert if there are any. It is a series of steps
// of HOPPER_STEP inputs, each made of atoms, so that one copy brings it in.
#pragma once
#include "atom.cuh"
#include "matvec.cuh"

constexpr int HEIGHT = 8 * ROW_BANDS, CHUNKS = HOPPER_STEP / 32, BAND_BYTES = CHUNKS * ATOM_BYTES, STEP_BYTES = ROW_BANDS * BAND_BYTES;

INLINE u32 stepsOf(const MatVec& p) { return ((u32)p.inputs + HOPPER_STEP - 1) / HOPPER_STEP; }
INLINE char* stepAt(const MatVec& p, u32 tile, u32 step) { return p.tiles + ((u64)tile * stepsOf(p) + step) * STEP_BYTES; }

INLINE Tile findTile(const MatVec& p, int tile) {
  return EXPERTS ? findExpertTile<HEIGHT>(p.routing, tile) : Tile{0, tile * HEIGHT, min(p.rows - tile * HEIGHT, HEIGHT)};
}

// The row of the result that a row of a tile makes.
INLINE u32 resultRow(const MatVec& p, const Tile& tile, u32 row) { return EXPERTS ? global<u32>(p.routing.order)[tile.row + row] : tile.row + row; }
