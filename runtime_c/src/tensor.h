// The model's inputs and outputs: what the bundle says of them, and whether a caller's tensor agrees.
#ifndef AOTC_TENSOR_H
#define AOTC_TENSOR_H

#include "bundle.h"

const char *aotc_type_name(aotc_type type);
size_t aotc_type_bytes(aotc_type type);

// No dimension may be negative. An overflow gives SIZE_MAX.
size_t aotc_tensor_bytes(aotc_type type, const int64_t *shape, size_t rank);

// Fills in `info`. Returns false if there is no such tensor, or its type, rank or shape is impossible.
bool aotc_describe_tensor(const aotc_vector *specs, size_t index, aotc_tensor_info *info);

size_t aotc_spec_rank(const aotc_vector *specs, size_t index);

aotc_status aotc_check_input(const aotc_bundle *bundle, size_t index, const aotc_tensor *input, aotc_error *error);

// Given an output's rank and shape, checks them, sets its type and size, and checks its memory if it has any.
aotc_status aotc_shape_output(const aotc_bundle *bundle, size_t index, aotc_tensor *output, aotc_error *error);

#endif
