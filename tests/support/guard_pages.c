// Wraps a session's drivers. Each buffer of each dispatch, and each thread's scratch, then touches a page that can be
// neither read nor written. A kernel works on copies, since tensors lie side by side in the arena and the weight pool.
#define _DEFAULT_SOURCE
#include <sys/mman.h>
#include <unistd.h>

#include "../../runtime_c/src/session.h"
#include "expect.h"

// Slots of equal size, each between two guard pages.
typedef struct {
  uint8_t *mapping, *first;
  size_t mapped_bytes, stride;
} slots;

typedef struct {
  aotc_driver driver;  // first, so that a device's driver leads here
  const aotc_driver *inner;
  const aotc_bundle *bundle;
  bool at_end;
  slots scratch;
} guard;

typedef struct {
  uint8_t *start, *end;
} region;

static slots map_slots(size_t count, size_t bytes, bool at_end) {
  size_t page = (size_t)getpagesize(), room = (bytes + page - 1) / page * page;
  slots made = {.stride = room + page, .mapped_bytes = page + count * (room + page)};
  made.mapping = mmap(NULL, made.mapped_bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  EXPECT(made.mapping != MAP_FAILED);
  made.first = made.mapping + page + (at_end ? room - bytes : 0);
  for (size_t i = 0; i < count; i++) {
    EXPECT(mprotect(made.mapping + page + i * made.stride, room, PROT_READ | PROT_WRITE) == 0);
    memset(made.first + i * made.stride, 0xff, bytes);  // NaNs, which show a read of what was never written
  }
  return made;
}

// Buffers that overlap, as in a kernel that works in place, must move together.
static region region_around(const aotc_launch *launch, size_t index) {
  region whole = {launch->buffers[index], (uint8_t *)launch->buffers[index] + launch->buffer_bytes[index]};
  for (size_t round = 0; round < launch->buffer_count && launch->buffer_bytes[index]; round++) {
    for (size_t i = 0; i < launch->buffer_count; i++) {
      uint8_t *start = launch->buffers[i], *end = start + launch->buffer_bytes[i];
      if (start >= whole.end || end <= whole.start) continue;
      whole = (region){start < whole.start ? start : whole.start, end > whole.end ? end : whole.end};
    }
  }
  return whole;
}

// Moves the first buffer that has not moved yet and recurses. With none left, it runs the kernel.
static int32_t dispatch_moved(aotc_device *device, const aotc_launch *launch, void **moved) {
  const guard *self = (const guard *)device->driver;
  size_t index = 0;
  while (index < launch->buffer_count && moved[index]) index++;
  if (index == launch->buffer_count) {
    aotc_launch guarded = *launch;
    guarded.buffers = moved;
    return self->inner->dispatch(device, &guarded);
  }
  region original = region_around(launch, index);
  size_t bytes = (size_t)(original.end - original.start);
  slots copy = map_slots(1, bytes, self->at_end);
  memcpy(copy.first, original.start, bytes);
  moved[index] = copy.first;
  for (size_t i = index; i < launch->buffer_count; i++) {
    uint8_t *start = launch->buffers[i];
    if (launch->buffer_bytes[i] && start >= original.start && start < original.end) {
      moved[i] = copy.first + (start - original.start);
    }
  }
  int32_t status = dispatch_moved(device, launch, moved);
  if (memcmp(original.start, copy.first, bytes)) {
    EXPECT(original.end <= self->bundle->pool || original.start >= self->bundle->pool + self->bundle->pool_bytes);
    memcpy(original.start, copy.first, bytes);
  }
  munmap(copy.mapping, copy.mapped_bytes);
  return status;
}

static int32_t dispatch(aotc_device *device, const aotc_launch *launch) {
  void **moved = calloc(launch->buffer_count, sizeof *moved);
  int32_t status = dispatch_moved(device, launch, moved);
  free(moved);
  return status;
}

static void close_device(aotc_device *device) {
  guard *self = (guard *)device->driver;
  if (self->inner->close) self->inner->close(device);
  munmap(self->scratch.mapping, self->scratch.mapped_bytes);
  free(self);
}

void guard_session(aotc_session *session, bool at_end) {
  for (aotc_device *device = session->devices; device < session->devices + session->device_count; device++) {
    const aotc_driver *inner = device->driver;
    guard *self = malloc(sizeof *self);
    *self = (guard){*inner, inner, session->bundle, at_end, map_slots(device->threads, device->scratch_stride, at_end)};
    self->driver.dispatch = dispatch;
    self->driver.close = close_device;
    if (inner->close) inner->close(device);  // A driver hands out the scratch when it opens.
    device->driver = &self->driver;
    device->scratch = self->scratch.first;
    device->scratch_stride = self->scratch.stride;
    EXPECT(!inner->open || inner->open(device, NULL) == AOTC_OK);
  }
}
