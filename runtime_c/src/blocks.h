// Memory for the sizes that only a run knows. Freed blocks are kept for later runs, which then neither call the
// allocator nor fault in fresh pages.
#ifndef AOTC_BLOCKS_H
#define AOTC_BLOCKS_H

#include "base.h"

typedef struct aotc_block aotc_block;

typedef struct {
  const aotc_allocator *allocator;
  aotc_block *live, *spare;  // each newest first
  size_t live_bytes, peak_live_bytes;
} aotc_blocks;

aotc_status aotc_blocks_take(aotc_blocks *blocks, size_t bytes, uint8_t **data, aotc_error *error);

// Returns the room that the block had. Does nothing, and returns 0, unless `data` is the start of a live block.
size_t aotc_blocks_give_back(aotc_blocks *blocks, const uint8_t *data);
void aotc_blocks_give_back_all(aotc_blocks *blocks);

// Returns spare blocks to the allocator, keeping the newest up to `kept_bytes`.
void aotc_blocks_trim(aotc_blocks *blocks, size_t kept_bytes);

#endif
