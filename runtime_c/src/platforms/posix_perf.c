// Names the kernels for Linux's `perf`, which looks up code that no file backs in /tmp/perf-PID.map.
#define _DEFAULT_SOURCE
#define _FILE_OFFSET_BITS 64
#include "posix_perf.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

static void append_hexadecimal(aotc_error *text, uintptr_t value) {
  if (value >= 16) append_hexadecimal(text, value / 16);
  aotc_append(text, "%s", (const char[]){"0123456789abcdef"[value % 16], 0});
}

// A kernel reaches to the next one of its image. This gives 0 if an earlier dispatch has the same kernel.
static size_t kernel_bytes(const aotc_bundle *bundle, size_t index) {
  aotc_kernel kernel = bundle->kernels[index];
  size_t end = bundle->executables[kernel.executable].bytes;
  for (size_t i = 0; i < bundle->dispatches.count; i++) {
    aotc_kernel other = bundle->kernels[i];
    if (other.executable != kernel.executable) continue;
    if (other.entry == kernel.entry && i < index) return 0;
    if (other.entry > kernel.entry && other.entry < end) end = other.entry;
  }
  return end - kernel.entry;
}

static bool write_line(int file, const aotc_bundle *bundle, size_t index) {
  const aotc_executable *executable = &bundle->executables[bundle->kernels[index].executable];
  size_t bytes = kernel_bytes(bundle, index);
  if (!bytes || !aotc_same_string(bundle->drivers[executable->device]->device, "cpu")) return true;
  aotc_error line = {{0}};
  append_hexadecimal(&line, (uintptr_t)executable->handle + bundle->kernels[index].entry);
  aotc_append(&line, " ");
  append_hexadecimal(&line, bytes);
  aotc_append(&line, " %s\n", aotc_field_string(aotc_table_at(&bundle->dispatches, index), AOTC_DISPATCH_NAME));
  return write(file, line.message, aotc_string_length(line.message)) > 0;
}

void aotc_write_perf_map(const aotc_bundle *bundle) {
  const char *wish = getenv("AOTC_PERF_MAP");
  if (!wish || !aotc_same_string(wish, "1")) return;
  aotc_error path = {{0}};
  aotc_append(&path, "/tmp/perf-%zu.map", (size_t)getpid());
  // Other bundles and other compilers in the process share the file, and other users the directory.
  int file = open(path.message, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK, 0600);
  if (file < 0) return;
  for (size_t i = 0; i < bundle->dispatches.count; i++) {
    if (!write_line(file, bundle, i)) break;
  }
  close(file);
}
