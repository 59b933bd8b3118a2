// Runs Vela's command streams on an Arm Ethos-U. aotc/hal/ethos_u/image.py writes the images.
//
// The buffers of a launch are the inputs, the outputs and the scratch. Tensors are copied into and out of the scratch,
// so the caller's memory needs no alignment and may lie where the NPU cannot reach.
#include "ethos_u.h"

#define MAGIC 0x31555445u  // "ETU1"
#define BASE_ALIGNMENT 16
#define CACHE_LINE_BYTES 32
#define DEVICE_FAILURE (-1)

typedef struct {
  uint32_t offset, bytes;
} span;

typedef struct {
  uint32_t magic, scratch_bytes, input_count, output_count;
  span payload, weights;  // in the image
  span tensors[];         // in the scratch: the inputs, then the outputs
} image_header;

_Static_assert(sizeof(image_header) == 32, "the header is part of the format");

static bool is_base(span part, size_t limit) {
  return aotc_fits(part.offset, part.bytes, limit) && part.offset % BASE_ALIGNMENT == 0;
}

static bool is_well_formed(const image_header *header, size_t bytes) {
  if (bytes < sizeof *header || header->magic != MAGIC || header->scratch_bytes % CACHE_LINE_BYTES) return false;
  if (!is_base(header->payload, bytes) || !is_base(header->weights, bytes)) return false;
  uint64_t count = (uint64_t)header->input_count + header->output_count;
  if (!aotc_fits(sizeof *header, count * sizeof(span), bytes)) return false;
  for (const span *tensor = header->tensors; tensor < header->tensors + count; tensor++) {
    if (!aotc_fits(tensor->offset, tensor->bytes, header->scratch_bytes)) return false;
  }
  return true;
}

static aotc_status load(const uint8_t *image, size_t bytes, const void **executable, aotc_error *error) {
  *executable = image;
  return is_well_formed(*executable, bytes) ? AOTC_OK : aotc_fail_damaged(error, "an Ethos-U image is malformed");
}

static void unload(const void *executable, size_t bytes) {
  (void)executable;
  (void)bytes;
}

// The NPU does not see the CPU's data cache, and the core driver's hooks for it do nothing unless the firmware
// overrides them. Only privileged code may maintain the cache: elsewhere those hooks must.
static void clean_and_invalidate(const uint8_t *memory, size_t bytes) {
#if defined(__ARM_ARCH_PROFILE) && __ARM_ARCH_PROFILE == 'M'
  volatile uintptr_t *const dccimvac = (volatile uintptr_t *)0xE000EF70;
  uint32_t control, exception;
  __asm__ volatile("mrs %0, control\n\tmrs %1, ipsr\n\tdsb" : "=r"(control), "=r"(exception) : : "memory");
  if ((control & 1) && !exception) return;
  for (size_t i = 0; i < bytes; i += CACHE_LINE_BYTES) *dccimvac = (uintptr_t)(memory + i);
  __asm__ volatile("dsb\n\tisb" : : : "memory");
#else
  (void)memory;
  (void)bytes;
#endif
}

static bool invoke(const image_header *header, uint8_t *scratch) {
  const uint8_t *image = (const uint8_t *)header;
  // The streams use no fast scratch, but a core driver that has fast memory stores its address as the third base.
  uint64_t bases[] = {(uintptr_t)(image + header->weights.offset), (uintptr_t)scratch, (uintptr_t)scratch};
  const size_t base_bytes[] = {header->weights.bytes, header->scratch_bytes, 0};
  struct ethosu_driver *npu = ethosu_reserve_driver();
  if (!npu) return false;
  clean_and_invalidate(scratch, header->scratch_bytes);
  int status = ethosu_invoke_v3(npu, image + header->payload.offset, (int)header->payload.bytes, bases, base_bytes,
                                sizeof bases / sizeof *bases, NULL);
  clean_and_invalidate(scratch, header->scratch_bytes);  // The CPU may have fetched lines ahead in the meantime.
  ethosu_release_driver(npu);
  return status == 0;
}

// The scratch must own its cache lines, or invalidating them would lose what its neighbours hold.
static bool buffers_fit(const image_header *header, const aotc_launch *launch) {
  size_t count = (size_t)header->input_count + header->output_count;
  if (launch->buffer_count != count + 1) return false;
  for (size_t i = 0; i < count; i++) {
    if (launch->buffer_bytes[i] < header->tensors[i].bytes) return false;
  }
  return launch->buffer_bytes[count] >= header->scratch_bytes &&
         (uintptr_t)launch->buffers[count] % CACHE_LINE_BYTES == 0;
}

static int32_t dispatch(aotc_device *device, const aotc_launch *launch) {
  (void)device;
  const image_header *header = launch->executable;
  if (!buffers_fit(header, launch)) return DEVICE_FAILURE;
  const span *tensors = header->tensors;
  size_t count = launch->buffer_count - 1, i = 0;
  uint8_t *scratch = launch->buffers[count];
  for (; i < header->input_count; i++) memcpy(scratch + tensors[i].offset, launch->buffers[i], tensors[i].bytes);
  if (!invoke(header, scratch)) return DEVICE_FAILURE;
  for (; i < count; i++) memcpy(launch->buffers[i], scratch + tensors[i].offset, tensors[i].bytes);
  return AOTC_KERNEL_OK;
}

const aotc_driver aotc_ethos_u_driver = {
    .device = "ethos-u",
    .max_threads = 1,
    .load = load,
    .unload = unload,
    .dispatch = dispatch,
};
