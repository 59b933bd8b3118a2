// NumPy's .npy format, in memory. Nothing here needs a C library or trusts the bytes that it reads.
//
// The format has no names for bfloat16 and the narrower types. As with ml_dtypes, they are raw elements ("V").
#ifndef AOTC_RUNNER_NPY_H
#define AOTC_RUNNER_NPY_H

#include "aotc.h"

// Fills in `tensor`, whose data then lies inside `file`. The elements must be of `type`, and in C order.
aotc_status aotc_npy_parse(void *file, size_t bytes, aotc_type type, aotc_tensor *tensor, aotc_error *error);

typedef struct {
  char data[512];  // enough for AOTC_MAX_RANK sizes of 19 digits
  size_t bytes;
} aotc_npy_header;

// What goes before the tensor's elements in a file.
void aotc_npy_describe(const aotc_tensor *tensor, aotc_npy_header *header);

#endif
