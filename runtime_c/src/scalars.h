// The host program's arithmetic, which wraps, rounds down and never traps.
#ifndef AOTC_SCALARS_H
#define AOTC_SCALARS_H

#include <stddef.h>
#include <stdint.h>

static inline int64_t aotc_add(int64_t left, int64_t right) { return (int64_t)((uint64_t)left + (uint64_t)right); }
static inline int64_t aotc_sub(int64_t left, int64_t right) { return (int64_t)((uint64_t)left - (uint64_t)right); }
static inline int64_t aotc_mul(int64_t left, int64_t right) { return (int64_t)((uint64_t)left * (uint64_t)right); }
static inline int64_t aotc_min(int64_t left, int64_t right) { return left < right ? left : right; }
static inline int64_t aotc_max(int64_t left, int64_t right) { return left < right ? right : left; }
static inline int64_t aotc_less(int64_t left, int64_t right) { return left < right; }
static inline int64_t aotc_equal(int64_t left, int64_t right) { return left == right; }

static inline uint64_t aotc_magnitude(int64_t value) { return value < 0 ? 0 - (uint64_t)value : (uint64_t)value; }

// `divisor` is from 1 to 2^63. On a 32-bit CPU, the compiler's routine would add most of a kilobyte of code.
static inline uint64_t aotc_divide(uint64_t dividend, uint64_t divisor, uint64_t *remainder) {
  if ((dividend | divisor) == (size_t)(dividend | divisor)) {
    *remainder = (size_t)dividend % (size_t)divisor;
    return (size_t)dividend / (size_t)divisor;
  }
  uint64_t rest = 0;
  for (int bit = 0; bit < 64; bit++) {  // The quotient moves in as the dividend moves out.
    rest = rest << 1 | dividend >> 63;
    dividend <<= 1;
    if (rest >= divisor) {
      rest -= divisor;
      dividend |= 1;
    }
  }
  *remainder = rest;
  return dividend;
}

static inline int64_t aotc_floor_div(int64_t left, int64_t right) {
  if (right == 0) return 0;
  uint64_t remainder, quotient = aotc_divide(aotc_magnitude(left), aotc_magnitude(right), &remainder);
  return (int64_t)((left < 0) == (right < 0) ? quotient : 0 - quotient - (remainder != 0));
}

static inline int64_t aotc_floor_mod(int64_t left, int64_t right) {
  return right == 0 ? 0 : aotc_sub(left, aotc_mul(aotc_floor_div(left, right), right));
}

// The next term of the SplitMix64 sequence.
static inline int64_t aotc_next_seed(uint64_t *state) {
  uint64_t z = *state += UINT64_C(0x9e3779b97f4a7c15);
  z = (z ^ z >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
  z = (z ^ z >> 27) * UINT64_C(0x94d049bb133111eb);
  return (int64_t)(z ^ z >> 31);
}

#endif
