// What the runner needs from its surroundings. One file in systems/ defines it.
#ifndef AOTC_RUNNER_SYSTEM_H
#define AOTC_RUNNER_SYSTEM_H

#include "aotc.h"

// NULL stands for the platform's.
const aotc_allocator *aotc_system_allocator(void);

// The whole file, from the system's allocator. An empty one gives NULL.
aotc_status aotc_system_read(const char *path, void **data, size_t *bytes, aotc_error *error);

aotc_status aotc_system_write(const char *path, const void *header, size_t header_bytes, const void *data, size_t bytes,
                              aotc_error *error);

typedef enum { AOTC_STDOUT = 1, AOTC_STDERR = 2 } aotc_stream;

void aotc_system_print(aotc_stream stream, const char *text);

uint64_t aotc_system_nanoseconds(void);

#endif
