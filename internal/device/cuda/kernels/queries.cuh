// A warp's queries on the tensor cores, attending to one page after another
// with a running softmax. Lane 4g+t works on query g of each of BANDS bands of 8.
#pragma once
#include "mma.cuh"
#include "page.cuh"

// Values that are too wide for a warp are cut into slices, and each works out the scores again.
constexpr int SLICES = (VALUE_WIDTH + WARP_COLUMNS - 1) / WARP_COLUMNS, SLICE = VALUE_WIDTH / SLICES;

template <int BANDS> struct Queries {
  static constexpr int TILES = (BANDS + 1) / 2, CHUNKS = HEAD_DIM / 32;

  int length;  // of their sequence
  uint4 query[2 * TILES][CHUNKS] = {};
  int position[BANDS];
  float top[BANDS], weights[BANDS];  // the weights are this lane's only
  float sums[TILES][SLICE / 8][4] = {};

  // Dimension 8n+2t+i of a band's weighted sum.
  INLINE float& out(int band, int n, int i) { return sums[band / 2][n][band % 2 * 2 + i]; }

  INLINE void load(int band, const char* head, int at, bool wanted) {
    UNROLL for (int c = 0; c < CHUNKS; c++) {
      auto pack = Pack<TYPE>::load<EITHER>(head + (32 * c + laneIndex() % 4 * 8) * 2, wanted ? 8 : 0);
      query[band][c] = {pack.words[0], pack.words[1], pack.words[2], pack.words[3]};
    }
    position[band] = at, top[band] = -INFINITY, weights[band] = 0;
  }

  // The page begins at position start. The warp's queries are at positions from
  // lowest to highest.
  INLINE void attend(const Attention& p, const uint4* keys, const uint4* values, int start, int lowest, int highest) {
    int lane = laneIndex(), mine = start + lane % 4 * 8;
    float dots[TILES][4][4] = {};
    UNROLL for (int c = 0; c < CHUNKS; c++) {
      UNROLL for (int j = 0; j < 4; j++) {
        uint4 key = keys[keyVector(j, c)];
        UNROLL for (int m = 0; m < TILES; m++) multiply32<TYPE>(dots[m][j], query[2 * m][c], query[2 * m + 1][c], key);
      }
    }

    bool edge = start + PAGE_TOKENS - 1 > lastVisible(p, lowest, length) || start < firstVisible(p, highest);
    uint4 shares[2 * TILES] = {};
    UNROLL for (int band = 0; band < BANDS; band++) {
      float score[8];
      UNROLL for (int i = 0; i < 8; i++) score[i] = dots[band / 2][i / 2][band % 2 * 2 + i % 2];
      if (p.softCap != 0) {
        UNROLL for (int i = 0; i < 8; i++) score[i] = cappedScore(p, score[i]);
      } else {
        UNROLL for (int i = 0; i < 8; i++) score[i] *= p.scale * LOG2_E;
      }
      if (edge) {
        UNROLL for (int i = 0; i < 8; i++)
          if (mine + i > lastVisible(p, position[band], length) || mine + i < firstVisible(p, position[band])) score[i] = -INFINITY;
      }
      shares[band] = weigh(band, score);
    }

    // A position that no query sees may hold NaN, which a weight of 0 would keep.
    u32 keep[4] = {};
    if (edge) {
      UNROLL for (int i = 0; i < 8; i++)
        if (mine + i <= lastVisible(p, highest, length) && mine + i >= firstVisible(p, lowest)) keep[i / 2] |= 0xffffu << i % 2 * 16;
      addValues(shares, [&](int n) {
        uint4 v = values[valueVector(n, lane / 4)];
        return uint4{v.x & keep[0], v.y & keep[1], v.z & keep[2], v.w & keep[3]};
      });
    } else {
      addValues(shares, [&](int n) { return values[valueVector(n, lane / 4)]; });
    }
  }

  // Turns scores into weights, and rescales what came before to match.
  INLINE uint4 weigh(int band, float (&score)[8]) {
    float newTop = top[band];
    UNROLL for (int i = 0; i < 8; i++) newTop = fmaxf(newTop, score[i]);
    newTop = acrossLanes<4>(newTop, Larger());
    float base = baseline(newTop), by = fastExp2(top[band] - base);
    top[band] = newTop, weights[band] *= by;
    UNROLL for (int n = 0; n < SLICE / 8; n++) out(band, n, 0) *= by, out(band, n, 1) *= by;
    UNROLL for (int i = 0; i < 8; i++) weights[band] += score[i] = fastExp2(score[i] - base);
    auto pack = Pack<TYPE>::encode(score);
    return {pack.words[0], pack.words[1], pack.words[2], pack.words[3]};
  }

  template <class Read> INLINE void addValues(const uint4 (&shares)[2 * TILES], Read read) {
    UNROLL for (int n = 0; n < SLICE / 8; n++) {
      uint4 value = read(n);
      UNROLL for (int m = 0; m < TILES; m++) multiply32<TYPE>(sums[m][n], shares[2 * m], shares[2 * m + 1], value);
    }
  }
};
