#include "blocks.h"

// Spare blocks are held to this many times the most that was ever live at once. It leaves room for the sizes of a
// run's phases to differ, and still bounds a loop whose sizes keep growing.
#define SPARE_FACTOR 3

// The data follows at AOTC_ALIGNMENT.
struct aotc_block {
  aotc_block *next;
  size_t bytes;  // counting this header
};

static uint8_t *data_of(aotc_block *block) { return (uint8_t *)block + AOTC_ALIGNMENT; }

// Rounds up by at most a quarter, so that a slightly longer input still fits the blocks that exist.
static size_t size_class(size_t bytes) {
  size_t step = AOTC_ALIGNMENT;
  while (step <= bytes / 8) step *= 2;
  return aotc_size_add(bytes, (0 - bytes) & (step - 1));
}

static aotc_block *unlink_first(aotc_block **list) {
  aotc_block *block = *list;
  *list = block->next;
  return block;
}

static void push(aotc_block **list, aotc_block *block) {
  block->next = *list;
  *list = block;
}

static aotc_block *take_best_fit(aotc_blocks *blocks, size_t bytes) {
  aotc_block **best = NULL;
  for (aotc_block **link = &blocks->spare; *link; link = &(*link)->next) {
    if ((*link)->bytes >= bytes && (!best || (*link)->bytes < (*best)->bytes)) best = link;
  }
  return best ? unlink_first(best) : NULL;
}

static aotc_status allocate_block(aotc_blocks *blocks, size_t bytes, aotc_block **block, aotc_error *error) {
  aotc_blocks_trim(blocks, aotc_size_mul(blocks->peak_live_bytes, SPARE_FACTOR));
  void *memory;
  if (aotc_allocate(blocks->allocator, bytes, &memory, NULL) != AOTC_OK) {
    aotc_blocks_trim(blocks, 0);
    AOTC_TRY(aotc_allocate(blocks->allocator, bytes, &memory, error));
  }
  *block = memory;
  (*block)->bytes = bytes;
  return AOTC_OK;
}

aotc_status aotc_blocks_take(aotc_blocks *blocks, size_t bytes, uint8_t **data, aotc_error *error) {
  bytes = aotc_size_add(bytes, AOTC_ALIGNMENT);
  aotc_block *block = take_best_fit(blocks, bytes);
  if (!block) AOTC_TRY(allocate_block(blocks, size_class(bytes), &block, error));
  push(&blocks->live, block);
  blocks->live_bytes += block->bytes;
  if (blocks->live_bytes > blocks->peak_live_bytes) blocks->peak_live_bytes = blocks->live_bytes;
  *data = data_of(block);
  return AOTC_OK;
}

size_t aotc_blocks_give_back(aotc_blocks *blocks, const uint8_t *data) {
  aotc_block **link = &blocks->live;
  while (*link && data_of(*link) != data) link = &(*link)->next;
  if (!*link) return 0;
  aotc_block *block = unlink_first(link);
  blocks->live_bytes -= block->bytes;
  push(&blocks->spare, block);
  return block->bytes - AOTC_ALIGNMENT;
}

void aotc_blocks_give_back_all(aotc_blocks *blocks) {
  while (blocks->live) aotc_blocks_give_back(blocks, data_of(blocks->live));
}

void aotc_blocks_trim(aotc_blocks *blocks, size_t kept_bytes) {
  for (aotc_block **link = &blocks->spare; *link;) {
    if ((*link)->bytes <= kept_bytes) {
      kept_bytes -= (*link)->bytes;
      link = &(*link)->next;
    } else {
      aotc_free(blocks->allocator, unlink_first(link));
    }
  }
}
