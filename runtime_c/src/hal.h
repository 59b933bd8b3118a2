// The hardware abstraction layer: all that the VM knows of a device. To add one, write a driver and list it in the
// platform's table.
#ifndef AOTC_HAL_H
#define AOTC_HAL_H

#include "base.h"

#define AOTC_MAX_DEVICES 4  // kinds of device in one variant

// What a kernel returns. Any other value is a failure of the device.
enum { AOTC_KERNEL_OK = 0, AOTC_KERNEL_INDEX_OUT_OF_RANGE = 1, AOTC_KERNEL_DIVISION_BY_ZERO = 2 };

typedef struct {
  const void *executable;  // from the driver's `load`
  uint32_t entry;          // an offset in the image
  size_t items;            // at least 1
  size_t buffer_count;
  void *const *buffers;
  const size_t *buffer_bytes;
  const int64_t *scalars;
} aotc_launch;

// A device as one session uses it.
typedef struct {
  const struct aotc_driver *driver;
  const aotc_allocator *allocator;
  size_t threads;
  uint8_t *scratch;  // `scratch_stride` bytes for each thread
  size_t scratch_stride;
  bool flush_denormals;
  void *state;  // the driver's own
} aotc_device;

// Drivers of the same device must share `load` and `unload`, since sessions share a bundle's executables.
typedef struct aotc_driver {
  const char *device;
  size_t max_threads;

  aotc_status (*load)(const uint8_t *image, size_t bytes, const void **executable, aotc_error *error);
  void (*unload)(const void *executable, size_t bytes);

  // These three may be NULL. A failed `open` leaves nothing to close.
  aotc_status (*open)(aotc_device *device, aotc_error *error);
  void (*close)(aotc_device *device);
  void (*end_run)(aotc_device *device);

  // Returns when all the items are done, with a kernel's status.
  int32_t (*dispatch)(aotc_device *device, const aotc_launch *launch);
} aotc_driver;

// The platform's first driver of `device` that supports `threads`, or NULL.
const aotc_driver *aotc_find_driver(const char *device, size_t threads);

#endif
