#ifndef AOTC_POSIX_PERF_H
#define AOTC_POSIX_PERF_H

#include "../bundle.h"

// Lists the bundle's kernels for `perf`, if the environment has AOTC_PERF_MAP=1. A failure costs only the names.
void aotc_write_perf_map(const aotc_bundle *bundle);

#endif
