#include "session.h"

#include "float_mode.h"
#include "tensor.h"

// Reserves an array at the end of an allocation of `*bytes`, and returns its offset.
static size_t reserve(size_t *bytes, size_t count, size_t element_bytes) {
  size_t offset = aotc_size_add(*bytes, (0 - *bytes) % sizeof(int64_t));
  *bytes = aotc_size_add(offset, aotc_size_mul(count, element_bytes));
  return offset;
}

static aotc_status allocate_session(const aotc_bundle *bundle, aotc_allocator allocator, aotc_session **result,
                                    aotc_error *error) {
  size_t bytes = sizeof(aotc_session);
  size_t launch_scalars = reserve(&bytes, bundle->longest_scalar_list, sizeof(int64_t));
  size_t launch_buffers = reserve(&bytes, bundle->longest_buffer_list, sizeof(void *));
  size_t launch_buffer_bytes = reserve(&bytes, bundle->longest_buffer_list, sizeof(size_t));
  size_t scalars = reserve(&bytes, bundle->scalar_registers, sizeof(int64_t));
  size_t buffers = reserve(&bytes, bundle->buffer_registers, sizeof(aotc_buffer));
  size_t output_states = reserve(&bytes, bundle->outputs.count, 1);
  void *memory;
  AOTC_TRY(aotc_allocate(&allocator, bytes, &memory, error));
  uint8_t *base = memory;
  aotc_session *session = *result = memory;
  *session = (aotc_session){
      .bundle = bundle,
      .allocator = allocator,
      .blocks = {.allocator = &session->allocator},
      .launch_scalars = (void *)(base + launch_scalars),
      .launch_buffers = (void *)(base + launch_buffers),
      .launch_buffer_bytes = (void *)(base + launch_buffer_bytes),
      .scalars = (void *)(base + scalars),
      .buffers = (void *)(base + buffers),
      .output_states = base + output_states,
      .cleared_bytes = bytes - scalars,
  };
  return AOTC_OK;
}

static aotc_status attach_arena(aotc_session *session, const aotc_session_options *options, aotc_error *error) {
  size_t bytes = aotc_bundle_arena_bytes(session->bundle, options->threads);
  void *arena = options->arena;
  if (!arena) {
    AOTC_TRY(aotc_allocate(&session->allocator, bytes ? bytes : 1, &arena, error));
    session->owns_arena = true;
  } else if (options->arena_bytes < bytes || (uintptr_t)arena % AOTC_ALIGNMENT) {
    return aotc_fail(error, AOTC_INVALID_ARGUMENT, "the arena must have %zu bytes, aligned to 64", bytes);
  }
  session->arena = arena;
  return AOTC_OK;
}

static aotc_status open_devices(aotc_session *session, size_t threads, aotc_error *error) {
  const aotc_bundle *bundle = session->bundle;
  for (; session->device_count < bundle->device_count; session->device_count++) {
    const aotc_driver *single = bundle->drivers[session->device_count];
    const aotc_driver *threaded = aotc_find_driver(single->device, threads);
    aotc_device *device = &session->devices[session->device_count];
    *device = (aotc_device){
        .driver = threaded ? threaded : single,
        .allocator = &session->allocator,
        .threads = threaded ? threads : 1,
        .scratch = session->arena + bundle->arena_bytes,
        .scratch_stride = bundle->scratch_bytes,
        .flush_denormals = bundle->flush_denormals,
    };
    if (device->driver->open) AOTC_TRY(device->driver->open(device, error));
  }
  return AOTC_OK;
}

aotc_status aotc_session_create(const aotc_bundle *bundle, const aotc_session_options *options, aotc_session **result,
                                aotc_error *error) {
  *result = NULL;
  aotc_session_options chosen = {0};
  if (options) chosen = *options;
  if (chosen.threads > AOTC_MAX_THREADS) {
    return aotc_fail(error, AOTC_INVALID_ARGUMENT, "a session has at most %zu threads", (size_t)AOTC_MAX_THREADS);
  }
  aotc_session *session;
  AOTC_TRY(allocate_session(bundle, aotc_choose_allocator(chosen.allocator), &session, error));
  session->seed = chosen.seed;
  session->observer = chosen.observer;
  session->observer_context = chosen.observer_context;
  aotc_status status = attach_arena(session, &chosen, error);
  if (status == AOTC_OK) status = open_devices(session, chosen.threads ? chosen.threads : 1, error);
  if (status == AOTC_OK) {
    *result = session;
  } else {
    aotc_session_destroy(session);
  }
  return status;
}

void aotc_session_destroy(aotc_session *session) {
  if (!session) return;
  for (aotc_device *device = session->devices; device < session->devices + session->device_count; device++) {
    if (device->driver->close) device->driver->close(device);
  }
  aotc_blocks_trim(&session->blocks, 0);
  if (session->owns_arena) aotc_free(&session->allocator, session->arena);
  aotc_free(&session->allocator, session);
}

static aotc_status execute(aotc_session *session, const aotc_tensor *inputs, aotc_tensor *outputs, aotc_error *error) {
  memset(session->scalars, 0, session->cleared_bytes);
  aotc_float_mode callers_mode = aotc_swap_float_mode(aotc_kernel_float_mode(session->bundle->flush_denormals));
  aotc_status status = aotc_vm_run(session, inputs, outputs, error);
  aotc_swap_float_mode(callers_mode);
  for (aotc_device *device = session->devices; device < session->devices + session->device_count; device++) {
    if (device->driver->end_run) device->driver->end_run(device);
  }
  aotc_blocks_give_back_all(&session->blocks);
  return status;
}

aotc_status aotc_session_run(aotc_session *session, const aotc_tensor *inputs, size_t input_count, aotc_tensor *outputs,
                             size_t output_count, aotc_error *error) {
  const aotc_bundle *bundle = session->bundle;
  if (input_count != bundle->inputs.count || output_count != bundle->outputs.count) {
    return aotc_fail(error, AOTC_INVALID_ARGUMENT, "the model has %zu inputs and %zu outputs, but got %zu and %zu",
                     bundle->inputs.count, bundle->outputs.count, input_count, output_count);
  }
  for (size_t i = 0; i < input_count; i++) AOTC_TRY(aotc_check_input(bundle, i, &inputs[i], error));

  aotc_status status = execute(session, inputs, outputs, error);
  for (size_t i = 0; i < output_count && status == AOTC_OK; i++) {
    if (session->output_states[i] == AOTC_OUTPUT_UNBOUND) status = aotc_fail_damaged(error, "an output is never set");
  }
  for (size_t i = 0; i < output_count && status != AOTC_OK; i++) {
    if (session->output_states[i] != AOTC_OUTPUT_ALLOCATED) continue;
    aotc_free(&session->allocator, outputs[i].data);
    outputs[i].data = NULL;
    outputs[i].capacity = 0;
  }
  return status;
}
