// Seeded random tests of the fixed allocator, for the sanitizers to watch.
#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "aotc.h"

static size_t below(size_t limit) { return (size_t)rand() % limit; }

static void churn_a_fixed_allocator(size_t offset, size_t capacity) {
  enum { SLOTS = 8 };
  char *memory = aligned_alloc(AOTC_ALIGNMENT, 4096), *start = memory + offset, *blocks[SLOTS] = {0};
  size_t sizes[SLOTS] = {0};
  aotc_allocator allocator = aotc_fixed_allocator(start, capacity);
  for (int round = 0; round < 2000; round++) {
    size_t slot = below(SLOTS);
    for (size_t i = 0; blocks[slot] && i < sizes[slot]; i++) assert(blocks[slot][i] == (char)slot);
    aotc_free(&allocator, blocks[slot]);
    blocks[slot] = allocator.allocate(allocator.context, sizes[slot] = 1 + below(700));
    if (!blocks[slot]) continue;
    assert((uintptr_t)blocks[slot] % AOTC_ALIGNMENT == 0);
    assert(blocks[slot] >= start && blocks[slot] + sizes[slot] <= start + capacity);
    memset(blocks[slot], (int)slot, sizes[slot]);
  }
  for (size_t slot = 0; slot < SLOTS; slot++) aotc_free(&allocator, blocks[slot]);
  assert(!allocator.allocate(allocator.context, SIZE_MAX));
  size_t overhead = 3 * AOTC_ALIGNMENT;
  assert(capacity <= overhead || allocator.allocate(allocator.context, capacity - overhead));
  free(memory);
}

int main(void) {
  for (size_t offset = 0; offset < 3; offset++) {
    for (size_t capacity = 0; capacity < 4096 - offset; capacity = capacity * 2 + 31) {
      churn_a_fixed_allocator(offset, capacity);
    }
  }
  return 0;
}
