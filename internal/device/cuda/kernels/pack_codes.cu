// Lays out some rows of a Stored weight. Their codes come one to a byte.
#include "grid.cuh"
#include "stored.cuh"

extern "C" __global__ void pack_codes(const __grid_constant__ PackCodes p) {
  admitNext();
  Cell c = threadCell(p.rows, p.cols);
  awaitPrevious();
  if (c.count == 0) return;
  u32 bits = hasByteCodes(p.dst) ? 8 : 4, spare = p.dst.highBits.size;
  u64 low = 0, high = 0;
  ROLLED for (int i = 0; i < c.count; i++) {
    u64 code = global<u8>(p.fields[FIELD_CODES])[c.row * p.cols + c.column + i];
    low |= (code & (1 << bits) - 1) << bits * placeOf(p.dst, i), high |= code >> 4 << spare * placeOf(p.dst, i);
  }
  StoredRow row{p.dst, 0, p.first + c.row};
  writeBits((char*)row.pack(p.dst.fields[FIELD_CODES], c.column / 8), bits, low);
  if (spare) writeBits((char*)row.pack(p.dst.highBits, c.column / 8), spare, high);
  ROLLED for (int field = FIELD_CODES + 1; field < NUM_FIELDS; field++) {
    const Plane& plane = p.dst.fields[field];
    ROLLED for (u32 i = c.column / 8; i < plane.entries; i += (p.cols + 7) / 8)
      writeBits((char*)row.entryAt(field, i), plane.size, readBits(p.fields[field] + (c.row * plane.entries + i) * plane.size, plane.size));
  }
}
