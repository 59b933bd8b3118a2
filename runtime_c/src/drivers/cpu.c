// The single-threaded CPU driver.
#include "cpu.h"

#include "../platform.h"

aotc_status aotc_cpu_load(const uint8_t *image, size_t bytes, const void **executable, aotc_error *error) {
  return aotc_this_platform.map_code(image, bytes, executable, error);
}

void aotc_cpu_unload(const void *executable, size_t bytes) { aotc_this_platform.unmap(executable, bytes); }

int32_t aotc_cpu_dispatch(aotc_device *device, const aotc_launch *launch) {
  return aotc_cpu_kernel_of(launch)(launch->buffers, launch->scalars, 0, launch->items, device->scratch);
}

const aotc_driver aotc_cpu_driver = {
    .device = "cpu",
    .max_threads = 1,
    .load = aotc_cpu_load,
    .unload = aotc_cpu_unload,
    .dispatch = aotc_cpu_dispatch,
};
