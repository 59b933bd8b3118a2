// Multiplies and adds as fast as a core can. The profiler builds it for a target, with VECTOR_BYTES and CHAINS set.
#include <stddef.h>

typedef float vector __attribute__((vector_size(VECTOR_BYTES)));

// Each round is a multiplication and an addition on each lane of CHAINS vectors, none of which waits for another.
// Without the attribute, clang would halve 512-bit vectors.
__attribute__((min_vector_width(VECTOR_BYTES * 8))) float aotc_multiply_add(size_t rounds, float factor) {
  vector factors = (vector){0} + factor, chains[CHAINS], total = {0};
  for (int i = 0; i < CHAINS; i++) chains[i] = factors * (float)i;
  while (rounds--) {
#pragma unroll
    for (int i = 0; i < CHAINS; i++) chains[i] = chains[i] * factors + factors;
  }
  for (int i = 0; i < CHAINS; i++) total += chains[i];
  return total[0];
}
