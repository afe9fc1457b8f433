// Rotates some columns of each head and copies the rest: a warp for each head of each token.
#include "pack.cuh"
#include "rotation.cuh"

extern "C" __global__ void rope(const __grid_constant__ Rope p) {
  admitNext();
  awaitPrevious();
  const Rotation& r = p.rotation;
  i64 head = gridThread() / 32, token = head / p.heads;
  if (token >= p.tokens) return;
  const char* src = p.src + head * p.width * SIZE_OF<TYPE>;
  char* dst = p.dst + head * p.width * SIZE_OF<TYPE>;
  using Code = Format<TYPE>::Code;
  for (int d = laneIndex(); d < p.width; d += 32)
    if (d < p.start || d >= p.start + 2 * r.pairs) global<Code>(dst)[d] = global<Code>(src)[d];

  int position = global<int>(p.positions)[token], excess = excessOf(r, token, position);
  double stretch = stretchOf(r, excess);
  ROLLED for (int i = laneIndex(); i < r.pairs; i += 32) {
    int first = p.start + (p.interleaved ? 2 * i : i), second = first + (p.interleaved ? 1 : r.pairs);
    float a = readElement<TYPE>(src, first), b = readElement<TYPE>(src, second), frequency = frequenciesOf(r, excess)[i];
    if (stretch != 0) frequency = slowed(frequency, stretch, i, r.pairs);
    turn(r, (p.reverse ? -position : position) * frequency, a, b);
    writeElement<TYPE>(dst, first, a), writeElement<TYPE>(dst, second, b);
  }
}
