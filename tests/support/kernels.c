// Small kernels for hand-assembled bundles. The image starts with a table of their offsets.
#include <stddef.h>
#include <stdint.h>

#define KERNEL(name)                                                                                                \
  __attribute__((used)) static int32_t name(void *const *buffers, const int64_t *scalars, size_t begin, size_t end, \
                                            void *scratch)

__asm__(".section .entries, \"a\"\n0: .long add - 0b, count - 0b, fail_at - 0b\n.text");

// buffers[2] = buffers[0] + buffers[1], in float32
KERNEL(add) {
  const float *left = buffers[0], *right = buffers[1];
  for (size_t i = begin; i < end; i++) ((float *)buffers[2])[i] = left[i] + right[i];
  return 0;
}

// Adds 1 to each int32, slowly and by way of scratch, so that a repeated item or shared scratch shows.
KERNEL(count) {
  volatile int32_t *sum = scratch;
  if ((uintptr_t)scratch % 64) return 3;
  for (size_t i = begin; i < end; i++) {
    *sum = ((int32_t *)buffers[0])[i];
    for (int step = 0; step < 100; step++) *sum += 1;
    ((int32_t *)buffers[0])[i] = *sum - 99;
  }
  return 0;
}

// Returns the status scalars[1] from the item scalars[0].
KERNEL(fail_at) { return begin <= (size_t)scalars[0] && (size_t)scalars[0] < end ? (int32_t)scalars[1] : 0; }
