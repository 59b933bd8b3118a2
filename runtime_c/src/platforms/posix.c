// Linux and macOS: the heap, mapped files and executable pages.
#define _DEFAULT_SOURCE
#define _FILE_OFFSET_BITS 64
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>
#ifdef __APPLE__
#include <libkern/OSCacheControl.h>
#endif

#include "../bundle.h"
#include "../drivers/cpu.h"
#include "../platform.h"
#include "posix_perf.h"

#define HUGE_PAGE_BYTES ((size_t)2 << 20)

static void *allocate(void *context, size_t bytes) {
  (void)context;
  void *memory;
#ifdef MADV_HUGEPAGE
  if (bytes >= HUGE_PAGE_BYTES / 2) {
    bytes += (0 - bytes) % HUGE_PAGE_BYTES;
    if (posix_memalign(&memory, HUGE_PAGE_BYTES, bytes)) return NULL;
    madvise(memory, bytes, MADV_HUGEPAGE);  // only a hint
    return memory;
  }
#endif
  return posix_memalign(&memory, AOTC_ALIGNMENT, bytes) ? NULL : memory;
}

static void release(void *context, void *memory) {
  (void)context;
  free(memory);
}

static void unmap(const void *mapping, size_t bytes) { munmap((void *)mapping, bytes); }

static void sync_instruction_cache(char *code, size_t bytes) {
#if defined(__APPLE__)
  sys_icache_invalidate(code, bytes);
#elif defined(__aarch64__)  // The builtin would need the compiler's support library.
  uint64_t cache_type;
  __asm__ volatile("mrs %0, ctr_el0" : "=r"(cache_type));
  size_t data_line = (size_t)4 << (cache_type >> 16 & 15), code_line = (size_t)4 << (cache_type & 15);
  for (size_t i = 0; i < bytes; i += data_line) __asm__ volatile("dc cvau, %0" : : "r"(code + i) : "memory");
  __asm__ volatile("dsb ish" : : : "memory");
  for (size_t i = 0; i < bytes; i += code_line) __asm__ volatile("ic ivau, %0" : : "r"(code + i) : "memory");
  __asm__ volatile("dsb ish\n\tisb" : : : "memory");
#else
  __builtin___clear_cache(code, code + bytes);
#endif
}

static aotc_status fail_errno(aotc_error *error, const char *action, const char *subject) {
  return aotc_fail(error, AOTC_SYSTEM_ERROR, "cannot %s %s: %s", action, subject, strerror(errno));
}

static aotc_status map_code(const uint8_t *image, size_t bytes, const void **code, aotc_error *error) {
  char *pages = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) return fail_errno(error, "map", "the kernels");
  memcpy(pages, image, bytes);
  sync_instruction_cache(pages, bytes);
  if (mprotect(pages, bytes, PROT_READ | PROT_EXEC)) {
    aotc_status status = fail_errno(error, "execute", "the kernels");
    unmap(pages, bytes);
    return status;
  }
  *code = pages;
  return AOTC_OK;
}

// An empty file gives no mapping.
static bool map_file(int file, void **data, size_t *bytes) {
  char first;
  if (read(file, &first, 1) < 0) return false;  // This gives a directory its proper error.
  off_t end = lseek(file, 0, SEEK_END);
  if (end < 0) return false;
  *bytes = aotc_size((uint64_t)end);
  *data = *bytes ? mmap(NULL, *bytes, PROT_READ, MAP_PRIVATE, file, 0) : NULL;
  return *data != MAP_FAILED;
}

aotc_status aotc_bundle_open(const char *path, const aotc_bundle_options *options, aotc_bundle **bundle,
                             aotc_error *error) {
  *bundle = NULL;
  int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (file < 0) return fail_errno(error, "read", path);
  void *data = NULL;
  size_t bytes = 0;
  aotc_status status = map_file(file, &data, &bytes) ? AOTC_OK : fail_errno(error, "read", path);
  close(file);
  AOTC_TRY(status);
  status = aotc_bundle_load(data, bytes, options, bundle, error);
  if (status == AOTC_OK) {
    (*bundle)->file = data;
    (*bundle)->file_bytes = bytes;
  } else if (data) {
    unmap(data, bytes);
  }
  return status;
}

static const aotc_driver *const DRIVERS[] = {
    &aotc_cpu_driver,
#ifndef AOTC_NO_THREADS
    &aotc_cpu_pool_driver,
#endif
    NULL,
};

const aotc_platform aotc_this_platform = {
    .allocator = {allocate, release, NULL},
    .drivers = DRIVERS,
    .map_code = map_code,
    .unmap = unmap,
    .loaded = aotc_write_perf_map,
};
