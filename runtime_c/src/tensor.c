#include "tensor.h"

#define FREE (-1)

static const struct {
  const char *name;
  uint8_t bytes;
} TYPES[] = {
    [AOTC_BOOL] = {"bool", 1},
    [AOTC_I8] = {"int8", 1},
    [AOTC_I16] = {"int16", 2},
    [AOTC_I32] = {"int32", 4},
    [AOTC_I64] = {"int64", 8},
    [AOTC_I4] = {"int4", 1},
    [AOTC_I2] = {"int2", 1},
    [AOTC_U8] = {"uint8", 1},
    [AOTC_U16] = {"uint16", 2},
    [AOTC_U32] = {"uint32", 4},
    [AOTC_U64] = {"uint64", 8},
    [AOTC_U4] = {"uint4", 1},
    [AOTC_U2] = {"uint2", 1},
    [AOTC_F32] = {"float32", 4},
    [AOTC_F64] = {"float64", 8},
    [AOTC_F16] = {"float16", 2},
    [AOTC_BF16] = {"bfloat16", 2},
    [AOTC_F8E4M3FN] = {"float8_e4m3fn", 1},
    [AOTC_F8E4M3FNUZ] = {"float8_e4m3fnuz", 1},
    [AOTC_F8E5M2] = {"float8_e5m2", 1},
    [AOTC_F8E5M2FNUZ] = {"float8_e5m2fnuz", 1},
    [AOTC_F8E8M0] = {"float8_e8m0fnu", 1},
    [AOTC_F4E2M1] = {"float4_e2m1fn", 1},
};

static bool is_type(size_t code) { return code < sizeof TYPES / sizeof *TYPES; }

static size_t spec_type(aotc_table spec) { return (size_t)aotc_field_unsigned(spec, AOTC_TENSOR_ELEMENT_TYPE, 1); }

const char *aotc_type_name(aotc_type type) { return is_type(type) ? TYPES[type].name : "?"; }

size_t aotc_type_bytes(aotc_type type) { return TYPES[type].bytes; }

size_t aotc_tensor_bytes(aotc_type type, const int64_t *shape, size_t rank) {
  size_t bytes = TYPES[type].bytes;
  for (size_t axis = 0; axis < rank; axis++) bytes = aotc_size_mul(bytes, aotc_size((uint64_t)shape[axis]));
  return bytes;
}

size_t aotc_spec_rank(const aotc_vector *specs, size_t index) {
  return aotc_field_vector(aotc_table_at(specs, index), AOTC_TENSOR_SHAPE, 4).count;
}

bool aotc_describe_tensor(const aotc_vector *specs, size_t index, aotc_tensor_info *info) {
  if (index >= specs->count) return false;
  aotc_table spec = aotc_table_at(specs, index);
  aotc_vector dims = aotc_field_vector(spec, AOTC_TENSOR_SHAPE, 4);
  if (!is_type(spec_type(spec)) || dims.count > AOTC_MAX_RANK) return false;
  memset(info, 0, sizeof *info);
  info->name = aotc_field_string(spec, AOTC_TENSOR_NAME);
  info->name_length = aotc_field_vector(spec, AOTC_TENSOR_NAME, 1).count;
  info->type = (aotc_type)spec_type(spec);
  info->rank = dims.count;

  bool is_fixed = true;
  for (size_t axis = 0; axis < dims.count; axis++) {
    aotc_table dim = aotc_table_at(&dims, axis);
    info->shape[axis] = aotc_field_int64(dim, AOTC_DIMENSION_SIZE, FREE);
    info->bounds[axis] = aotc_field_int64(dim, AOTC_DIMENSION_BOUND, -1);
    info->dim_names[axis] = aotc_field_string(dim, AOTC_DIMENSION_NAME);
    if (info->shape[axis] < FREE) return false;
    is_fixed &= info->shape[axis] != FREE;
  }
  info->max_bytes = aotc_field_int64(spec, AOTC_TENSOR_MAX_BYTES, -1);
  if (is_fixed) {
    size_t bytes = aotc_tensor_bytes(info->type, info->shape, info->rank);
    if (bytes > PTRDIFF_MAX) return false;
    info->max_bytes = (int64_t)bytes;
  }

  aotc_table quantization = aotc_field_table(spec, AOTC_TENSOR_QUANTIZATION);
  const void *scale = aotc_field(quantization, AOTC_QUANTIZATION_SCALE, sizeof info->scale);
  if (scale) memcpy(&info->scale, scale, sizeof info->scale);
  info->zero_point = aotc_field_int64(quantization, AOTC_QUANTIZATION_ZERO_POINT, 0);
  return true;
}

// Starts a message about a tensor, for aotc_append to finish.
static aotc_error *about(aotc_error *error, const char *role, aotc_table spec) {
  aotc_fail(error, AOTC_INVALID_ARGUMENT, "%s '%s' ", role, aotc_field_string(spec, AOTC_TENSOR_NAME));
  return error;
}

static bool has_valid_shape(const char *role, aotc_table spec, const aotc_tensor *tensor, aotc_error *error) {
  aotc_vector dims = aotc_field_vector(spec, AOTC_TENSOR_SHAPE, 4);
  if (tensor->rank != dims.count) {
    aotc_append(about(error, role, spec), "has rank %zu, but the model needs rank %zu", tensor->rank, dims.count);
    return false;
  }
  for (size_t axis = 0; axis < dims.count; axis++) {
    long long actual = tensor->shape[axis];
    long long wanted = aotc_field_int64(aotc_table_at(&dims, axis), AOTC_DIMENSION_SIZE, FREE);
    if (actual >= 0 && (wanted == FREE || wanted == actual)) continue;
    aotc_append(about(error, role, spec), "has size %lld in dimension %zu", actual, axis);
    if (wanted != FREE) aotc_append(error, ", but the model needs %lld", wanted);
    return false;
  }
  return true;
}

static aotc_status check_address(const char *role, aotc_table spec, const aotc_tensor *tensor, aotc_error *error) {
  if (!tensor->bytes || (tensor->data && (uintptr_t)tensor->data % TYPES[tensor->type].bytes == 0)) return AOTC_OK;
  aotc_append(about(error, role, spec), "is NULL or not aligned to its element size");
  return AOTC_INVALID_ARGUMENT;
}

aotc_status aotc_check_input(const aotc_bundle *bundle, size_t index, const aotc_tensor *input, aotc_error *error) {
  aotc_table spec = aotc_table_at(&bundle->inputs, index);
  size_t type = spec_type(spec);
  if ((size_t)input->type != type) {
    aotc_append(about(error, "input", spec), "has type %s, but the model needs %s", aotc_type_name(input->type),
                aotc_type_name((aotc_type)type));
    return AOTC_INVALID_ARGUMENT;
  }
  if (!has_valid_shape("input", spec, input, error)) return AOTC_INVALID_ARGUMENT;
  size_t bytes = aotc_tensor_bytes(input->type, input->shape, input->rank);
  if (input->bytes != bytes || bytes == SIZE_MAX) {
    aotc_append(about(error, "input", spec), "has %zu bytes, but its shape needs %zu", input->bytes, bytes);
    return AOTC_INVALID_ARGUMENT;
  }
  return check_address("input", spec, input, error);
}

aotc_status aotc_shape_output(const aotc_bundle *bundle, size_t index, aotc_tensor *output, aotc_error *error) {
  aotc_table spec = aotc_table_at(&bundle->outputs, index);
  if (!has_valid_shape("output", spec, output, error)) return AOTC_RUN_FAILED;
  output->type = (aotc_type)spec_type(spec);
  output->bytes = aotc_tensor_bytes(output->type, output->shape, output->rank);
  if (!output->data) return AOTC_OK;
  if (output->bytes > output->capacity) {
    aotc_append(about(error, "output", spec), "needs %zu bytes, but has room for %zu", output->bytes, output->capacity);
    return AOTC_OUTPUT_TOO_SMALL;
  }
  return check_address("output", spec, output, error);
}

size_t aotc_bundle_input_count(const aotc_bundle *bundle) { return bundle->inputs.count; }

size_t aotc_bundle_output_count(const aotc_bundle *bundle) { return bundle->outputs.count; }

bool aotc_bundle_input(const aotc_bundle *bundle, size_t index, aotc_tensor_info *info) {
  return aotc_describe_tensor(&bundle->inputs, index, info);
}

bool aotc_bundle_output(const aotc_bundle *bundle, size_t index, aotc_tensor_info *info) {
  return aotc_describe_tensor(&bundle->outputs, index, info);
}
