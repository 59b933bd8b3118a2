// What every HAL driver must do. test_hal.py gives each driver a kernel of two inputs, in files of this directory.
//
//   hal_test DRIVER ENTRY FAILING_ENTRY ITEMS SCRATCH_BUFFER_BYTES
#define _POSIX_C_SOURCE 200809L
#include <stdio.h>
#include <stdlib.h>

#include "../../runtime_c/src/drivers/cpu.h"
#include "../../runtime_c/src/drivers/ethos_u.h"
#include "../support/expect.h"

static const struct {
  const char *name;
  const aotc_driver *driver;
} DRIVERS[] = {{"cpu", &aotc_cpu_driver}, {"cpu_pool", &aotc_cpu_pool_driver}, {"ethos_u", &aotc_ethos_u_driver}};

enum { MOST_THREADS = 3, SCRATCH_STRIDE = 64 };

typedef struct {
  uint8_t *data;
  size_t bytes;
} block;

static const aotc_driver *driver;
static block left, right, expected, scratch_buffer;
static size_t items, allocations_left = SIZE_MAX;

// Of just this size, so that the sanitizer sees any access beyond it, and not zeroed.
static block dirty_block(size_t bytes) {
  void *data;
  EXPECT(posix_memalign(&data, AOTC_ALIGNMENT, bytes) == 0);
  return (block){memset(data, 0xa5, bytes), bytes};
}

static block read_file(const char *path) {
  FILE *file = fopen(path, "rb");
  EXPECT(file && fseek(file, 0, SEEK_END) == 0);
  block content = dirty_block((size_t)ftell(file));
  rewind(file);
  EXPECT(fread(content.data, 1, content.bytes, file) == content.bytes && fclose(file) == 0);
  return content;
}

static bool is_unchanged(block content, const char *path) {
  block original = read_file(path);
  bool is_same = !memcmp(content.data, original.data, content.bytes);
  free(original.data);
  return is_same;
}

static void *allocate(void *context, size_t bytes) {
  (void)context;
  return allocations_left && allocations_left-- ? dirty_block(bytes).data : NULL;
}

static void release(void *context, void *memory) {
  (void)context;
  free(memory);
}

static aotc_status open_device(aotc_device *device, size_t threads) {
  static const aotc_allocator allocator = {allocate, release, NULL};
  *device =
      (aotc_device){driver, &allocator, threads, dirty_block(threads * SCRATCH_STRIDE).data, SCRATCH_STRIDE, 0, 0};
  aotc_status status = driver->open ? driver->open(device, NULL) : AOTC_OK;
  if (status != AOTC_OK) free(device->scratch);
  return status;
}

static void close_device(aotc_device *device) {
  if (driver->close) driver->close(device);
  free(device->scratch);
}

// A launch that succeeds must have left the whole result when it returns.
static int32_t launch(aotc_device *device, const void *executable, uint32_t entry) {
  block result = dirty_block(expected.bytes);
  void *buffers[] = {left.data, right.data, result.data, scratch_buffer.data};
  size_t bytes[] = {left.bytes, right.bytes, result.bytes, scratch_buffer.bytes};
  int64_t scalars[] = {(int64_t)items - 1, 3};  // For the CPU's failing kernel: where it fails, and how.
  aotc_launch call = {executable, entry, items, scratch_buffer.bytes ? 4 : 3, buffers, bytes, scalars};
  int32_t status = driver->dispatch(device, &call);
  EXPECT(status != AOTC_KERNEL_OK || !memcmp(result.data, expected.data, expected.bytes));
  free(result.data);
  return status;
}

static void test_sessions_share_an_executable(const void *executable, uint32_t entry, size_t threads) {
  aotc_device devices[2];
  for (int i = 0; i < 2; i++) EXPECT(open_device(&devices[i], threads) == AOTC_OK);
  for (int run = 0; run < 6; run++) {
    aotc_device *device = &devices[run % 2];
    for (int step = 0; step < 2; step++) EXPECT(launch(device, executable, entry) == AOTC_KERNEL_OK);
    if (driver->end_run) driver->end_run(device);
  }
  for (int i = 0; i < 2; i++) close_device(&devices[i]);
}

static void test_a_failure_is_reported_and_forgotten(const void *const executables[2], const uint32_t entries[2],
                                                     size_t threads) {
  aotc_device device;
  EXPECT(open_device(&device, threads) == AOTC_OK);
  EXPECT(launch(&device, executables[1], entries[1]) != AOTC_KERNEL_OK);
  if (driver->end_run) driver->end_run(&device);
  EXPECT(launch(&device, executables[0], entries[0]) == AOTC_KERNEL_OK);
  close_device(&device);
}

// The sanitizer reports what a failed `open` leaves behind.
static void test_open_without_memory(size_t threads) {
  aotc_device device;
  aotc_status status = AOTC_OUT_OF_MEMORY;
  for (size_t allowed = 0; status == AOTC_OUT_OF_MEMORY; allowed++) {
    allocations_left = allowed;
    status = open_device(&device, threads);
  }
  EXPECT(status == AOTC_OK);
  close_device(&device);
  allocations_left = SIZE_MAX;
}

int main(int argc, char **argv) {
  EXPECT(argc == 6);
  for (size_t i = 0; i < sizeof DRIVERS / sizeof *DRIVERS; i++) {
    if (!strcmp(DRIVERS[i].name, argv[1])) driver = DRIVERS[i].driver;
  }
  EXPECT(driver && driver->device && driver->max_threads >= 1 && driver->load && driver->unload && driver->dispatch);
  const uint32_t entries[] = {(uint32_t)atol(argv[2]), (uint32_t)atol(argv[3])};
  items = (size_t)atol(argv[4]);
  scratch_buffer = dirty_block((size_t)atol(argv[5]));
  left = read_file("left"), right = read_file("right"), expected = read_file("expected");

  block images[] = {read_file("image"), read_file("failing_image")};
  const void *executables[2];
  for (int i = 0; i < 2; i++) EXPECT(driver->load(images[i].data, images[i].bytes, &executables[i], NULL) == AOTC_OK);
  for (size_t threads = 1; threads <= driver->max_threads && threads <= MOST_THREADS; threads++) {
    test_sessions_share_an_executable(executables[0], entries[0], threads);
    test_a_failure_is_reported_and_forgotten(executables, entries, threads);
    test_open_without_memory(threads);
  }
  EXPECT(is_unchanged(left, "left") && is_unchanged(right, "right") && is_unchanged(images[0], "image"));
  for (int i = 0; i < 2; i++) {
    driver->unload(executables[i], images[i].bytes);
    free(images[i].data);
  }
  return 0;
}
