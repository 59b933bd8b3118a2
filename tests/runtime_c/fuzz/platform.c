// A platform on which any bundle is safe to run: memory is scarce, and no machine code is executed.
#define _DEFAULT_SOURCE
#include "../../../runtime_c/src/platform.h"

#include "../../../runtime_c/src/drivers/cpu.h"
#include "../../../runtime_c/src/drivers/ethos_u.h"
#include "../../support/expect.h"

enum { LARGEST_ALLOCATION = 1 << 16, MOST_ALLOCATIONS = 32 };

static size_t allocations;

static void *allocate(void *context, size_t bytes) {
  (void)context;
  void *memory;
  EXPECT(bytes > 0);
  if (bytes > LARGEST_ALLOCATION || allocations == MOST_ALLOCATIONS) return NULL;
  EXPECT(posix_memalign(&memory, AOTC_ALIGNMENT, bytes) == 0);
  allocations++;
  return memset(memory, 0, bytes);
}

static void release(void *context, void *memory) {
  (void)context;
  allocations--;
  free(memory);
}

// Has the sanitizer check both ends of a range.
static void touch(const volatile void *memory, size_t bytes) {
  const volatile uint8_t *data = memory;
  if (bytes) (void)data[0], (void)data[bytes - 1];
}

// The copy shows a missing or repeated `unmap`.
static aotc_status map_code(const uint8_t *image, size_t bytes, const void **code, aotc_error *error) {
  void *copy;
  AOTC_TRY(aotc_allocate(&aotc_this_platform.allocator, bytes, &copy, error));
  *code = memcpy(copy, image, bytes);
  return AOTC_OK;
}

static void unmap(const void *mapping, size_t bytes) {
  touch(mapping, bytes);
  release(NULL, (void *)mapping);
}

// The byte at a kernel's entry is its status.
static int32_t pretend_to_dispatch(aotc_device *device, const aotc_launch *launch) {
  EXPECT(launch->items > 0);
  touch(device->scratch, device->threads * device->scratch_stride);
  for (size_t i = 0; i < launch->buffer_count; i++) touch(launch->buffers[i], launch->buffer_bytes[i]);
  return ((const uint8_t *)launch->executable)[launch->entry];
}

static aotc_status load_for_npu(const uint8_t *image, size_t bytes, const void **executable, aotc_error *error) {
  return aotc_ethos_u_driver.load(image, bytes, executable, error);
}

static void unload_from_npu(const void *executable, size_t bytes) { aotc_ethos_u_driver.unload(executable, bytes); }

// The real driver gets buffers of its own. Like a kernel, it is trusted with which of them it writes to.
static int32_t dispatch_on_stand_ins(aotc_device *device, const aotc_launch *launch) {
  void **stand_ins = calloc(launch->buffer_count, sizeof *stand_ins);
  for (size_t i = 0; i < launch->buffer_count; i++) {
    touch(launch->buffers[i], launch->buffer_bytes[i]);
    EXPECT(posix_memalign(&stand_ins[i], AOTC_ALIGNMENT, launch->buffer_bytes[i]) == 0);
  }
  aotc_launch harmless = *launch;
  harmless.buffers = stand_ins;
  int32_t status = aotc_ethos_u_driver.dispatch(device, &harmless);
  for (size_t i = 0; i < launch->buffer_count; i++) free(stand_ins[i]);
  free(stand_ins);
  return status;
}

struct ethosu_driver *ethosu_reserve_driver(void) { return (void *)&allocations; }

void ethosu_release_driver(struct ethosu_driver *driver) { (void)driver; }

int ethosu_invoke_v3(struct ethosu_driver *driver, const void *payload, int payload_bytes, uint64_t *bases,
                     const size_t *base_bytes, int base_count, void *user_argument) {
  (void)driver, (void)user_argument;
  touch(payload, (size_t)payload_bytes);
  for (int i = 0; i < base_count; i++) touch((const void *)(uintptr_t)bases[i], base_bytes[i]);
  return 0;
}

bool aotc_cpu_has(const char *feature) { return feature[0] != '?'; }

static const aotc_driver IDLE_CPU = {
    .device = "cpu",
    .max_threads = AOTC_MAX_THREADS,
    .load = aotc_cpu_load,
    .unload = aotc_cpu_unload,
    .dispatch = pretend_to_dispatch,
};

static const aotc_driver IDLE_NPU = {
    .device = "ethos-u",
    .max_threads = 1,
    .load = load_for_npu,
    .unload = unload_from_npu,
    .dispatch = dispatch_on_stand_ins,
};

static const aotc_driver *const DRIVERS[] = {&IDLE_CPU, &IDLE_NPU, NULL};

const aotc_platform aotc_this_platform = {
    .allocator = {allocate, release, NULL},
    .drivers = DRIVERS,
    .map_code = map_code,
    .unmap = unmap,
};
