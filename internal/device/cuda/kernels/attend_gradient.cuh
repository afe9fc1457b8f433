// What the kernels of attention's backward pass share. Whoever owns a query or a key takes it
// past all those of the other side that it meets, so no two threads add to one sum.
#pragma once
#include "page.cuh"

// The heads of the other side that a head meets, from first up to end. There may be none.
struct Met {
  int first, end;
};

INLINE Met headsMet(const AttendGradient& p, bool keys, int head) {
  int kvHead = (p.phase + head) / p.group, first = head * p.group - p.phase;
  return keys ? Met{max(first, 0), min(first + p.group, p.queries.heads)} : Met{kvHead, kvHead + 1};
}

// Turns q·k into its weight, and that weight's gradient into the gradient of the scaled
// product. The base is in units of log 2.
template <bool CAPPED> INLINE void weigh(const AttendGradient& p, float& dot, float& slope, float base, float delta) {
  slope -= delta;
  if constexpr (CAPPED) {
    float t = tanhf(dot * p.scaleOverCap);
    slope *= fmaf(-t, t, 1.0f), dot = fmaf(t, p.softCap * LOG2_E, -base);
  } else {
    dot = fmaf(dot, p.scale * LOG2_E, -base);
  }
  dot = fastExp2(dot), slope *= dot;
}
