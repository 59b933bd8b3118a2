// A loaded bundle: the model's interface and the one variant that this machine runs.
#ifndef AOTC_BUNDLE_H
#define AOTC_BUNDLE_H

#include "flatbuffer.h"
#include "hal.h"
#include "schema.h"

typedef struct {
  uint64_t offset, size;
} aotc_range;

typedef struct {
  const void *handle;  // the driver's
  size_t bytes;
  size_t device;  // an index into the bundle's drivers
} aotc_executable;

// A row of the dispatch table, resolved at load so that a run reads no FlatBuffer for it.
typedef struct {
  uint32_t executable;
  uint32_t entry;
} aotc_kernel;

struct aotc_bundle {
  aotc_allocator allocator;
  const void *file;  // the mapping to release, if aotc_bundle_open made one
  size_t file_bytes;

  aotc_flatbuffer metadata;
  const uint8_t *code, *pool;
  size_t code_bytes, pool_bytes;
  bool code_is_linked;
  aotc_vector inputs, outputs;

  aotc_table variant;
  aotc_vector words, constants, messages, weights, dispatches;
  size_t scalar_registers, buffer_registers;
  size_t longest_scalar_list, longest_buffer_list;
  size_t arena_bytes, scratch_bytes;  // both aligned
  bool flush_denormals;

  const aotc_driver *drivers[AOTC_MAX_DEVICES];
  size_t device_count;
  aotc_executable *executables;
  size_t executable_count;
  aotc_kernel *kernels;
};

// The parts of a bundle, each aligned as in the file. They need not lie together.
typedef struct {
  const uint8_t *metadata, *code, *pool;
  size_t metadata_bytes, code_bytes, pool_bytes;
  bool code_is_linked;  // The code is part of the program's own, so the CPU runs it where it lies.
} aotc_sections;

// What aotc_bundle_load does once it has checked the header and the checksums.
aotc_status aotc_bundle_load_sections(const aotc_sections *sections, const aotc_bundle_options *options,
                                      aotc_bundle **bundle, aotc_error *error);

// Checks every input and output, and every register, index, jump and range of the bytecode. Finds the longest lists.
aotc_status aotc_verify(aotc_bundle *bundle, aotc_error *error);

#endif
