// First fit in one buffer of the caller's.
//
// The buffer is a row of chunks. Each is a multiple of AOTC_ALIGNMENT long, and starts one word before an aligned
// address. That word holds its length, plus IN_USE. A word of 0 ends the row.
#include "base.h"

#define IN_USE 1u

static size_t *after(size_t *chunk, size_t bytes) { return chunk + bytes / sizeof *chunk; }

static void absorb_free_neighbours(size_t *chunk) {
  for (size_t next; (next = *after(chunk, *chunk)) && !(next & IN_USE);) *chunk += next;
}

static void *take_chunk(void *first_chunk, size_t bytes) {
  size_t needed = aotc_size_align(aotc_size_add(bytes, sizeof(size_t)));
  for (size_t *chunk = first_chunk; chunk && *chunk; chunk = after(chunk, *chunk)) {
    if (*chunk & IN_USE) continue;
    absorb_free_neighbours(chunk);
    if (*chunk < needed) continue;
    if (*chunk > needed) *after(chunk, needed) = *chunk - needed;
    *chunk = needed | IN_USE;
    return chunk + 1;
  }
  return NULL;
}

static void free_chunk(void *first_chunk, void *memory) {
  (void)first_chunk;
  ((size_t *)memory)[-1] -= IN_USE;
}

aotc_allocator aotc_fixed_allocator(void *memory, size_t bytes) {
  size_t skipped = (0 - (uintptr_t)memory) % AOTC_ALIGNMENT + AOTC_ALIGNMENT;
  size_t *chunk = NULL;
  if (bytes > skipped) {
    chunk = (size_t *)(void *)((uint8_t *)memory + skipped) - 1;
    *chunk = (bytes - skipped) / AOTC_ALIGNMENT * AOTC_ALIGNMENT;
    *after(chunk, *chunk) = 0;
  }
  return (aotc_allocator){take_chunk, free_chunk, chunk};
}
