// Seeded random tests of the .npy reader and the fixed allocator, for the sanitizers to watch.
#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "../../runtime_c/runner/npy.h"

static size_t below(size_t limit) { return (size_t)rand() % limit; }

static void damage_npy_files(void) {
  static const char ALPHABET[] = "0123456789(),:'\" {}-\n\xff";
  aotc_tensor tensor = {.type = AOTC_I16, .rank = 2, .shape = {2, 3}, .bytes = 12}, parsed;
  aotc_npy_header header;
  aotc_npy_describe(&tensor, &header);
  for (int round = 0; round < 100000; round++) {
    size_t whole = header.bytes + tensor.bytes, bytes = round % 4 ? whole : 1 + below(whole);
    char *file = calloc(bytes, 1);  // of the exact size, so that any read beyond it is caught
    memcpy(file, header.data, bytes < header.bytes ? bytes : header.bytes);
    size_t changes = below(4);
    for (size_t i = 0; i < changes; i++) file[below(bytes)] = ALPHABET[below(sizeof ALPHABET)];
    if (aotc_npy_parse(file, bytes, AOTC_I16, &parsed, NULL) == AOTC_OK) {
      assert((char *)parsed.data + parsed.bytes == file + bytes);
    } else {
      assert(changes || bytes < whole);
    }
    free(file);
  }
}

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
  damage_npy_files();
  for (size_t offset = 0; offset < 3; offset++) {
    for (size_t capacity = 0; capacity < 4096 - offset; capacity = capacity * 2 + 31) {
      churn_a_fixed_allocator(offset, capacity);
    }
  }
  return 0;
}
