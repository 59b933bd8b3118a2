// A session: the memory and the devices with which the VM runs a bundle.
#ifndef AOTC_SESSION_H
#define AOTC_SESSION_H

#include "blocks.h"
#include "bundle.h"

typedef struct {
  uint8_t *data;
  size_t bytes;
} aotc_buffer;

typedef enum { AOTC_OUTPUT_UNBOUND, AOTC_OUTPUT_BOUND, AOTC_OUTPUT_ALLOCATED } aotc_output_state;

struct aotc_session {
  const aotc_bundle *bundle;
  aotc_allocator allocator;
  uint8_t *arena;
  bool owns_arena;
  aotc_blocks blocks;
  aotc_device devices[AOTC_MAX_DEVICES];
  size_t device_count;
  uint64_t seed;
  aotc_observer observer;
  void *observer_context;

  // These follow the struct in its allocation. Those from `scalars` on are cleared before each run.
  int64_t *launch_scalars;
  void **launch_buffers;
  size_t *launch_buffer_bytes;
  int64_t *scalars;
  aotc_buffer *buffers;
  uint8_t *output_states;
  size_t cleared_bytes;
};

// Interprets the bundle's bytecode, on inputs that have been checked.
aotc_status aotc_vm_run(aotc_session *session, const aotc_tensor *inputs, aotc_tensor *outputs, aotc_error *error);

#endif
