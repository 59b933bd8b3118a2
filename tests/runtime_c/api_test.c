// Exercises the C API under sanitizers. Takes the path of a bundle that adds ROUNDS to an int32 vector.
#define _DEFAULT_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "aotc.h"

#define ROUNDS 5
#define UNLUCKY 13
#define MOST 300
#define EXPECT(condition) \
  ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #condition), exit(EXIT_FAILURE)))

typedef struct {
  long calls, live, limit;
} heap;

static void *allocate(void *context, size_t bytes) {
  heap *h = context;
  void *memory;
  if (h->calls++ >= h->limit || posix_memalign(&memory, AOTC_ALIGNMENT, bytes)) return NULL;
  h->live++;
  return memory;
}

static void release(void *context, void *memory) {
  ((heap *)context)->live--;
  free(memory);
}

static aotc_status run(aotc_session *session, int count, aotc_tensor *output) {
  int32_t x[MOST];
  for (int i = 0; i < count; i++) x[i] = i;
  aotc_tensor input = {.data = x, .bytes = count * sizeof *x, .type = AOTC_I32, .rank = 1, .shape = {count}};
  aotc_error error;
  aotc_status status = aotc_session_run(session, &input, 1, output, 1, &error);
  for (int i = 0; i < count && status == AOTC_OK; i++) EXPECT(((int32_t *)output->data)[i] == i + ROUNDS);
  return status;
}

static void test_each_allocation_may_fail(const char *path) {
  aotc_status status = AOTC_OUT_OF_MEMORY;
  for (long limit = 0; status == AOTC_OUT_OF_MEMORY; limit++) {
    heap h = {.limit = limit};
    aotc_allocator allocator = {allocate, release, &h};
    aotc_bundle *bundle;
    aotc_session *session = NULL;
    aotc_tensor output = {0};
    status = aotc_bundle_open(path, &(aotc_bundle_options){&allocator, true}, &bundle, NULL);
    aotc_session_options options = {.threads = 2, .allocator = &allocator};
    if (status == AOTC_OK) status = aotc_session_create(bundle, &options, &session, NULL);
    if (status == AOTC_OK) status = run(session, 100, &output);
    EXPECT((status == AOTC_OK) == (output.data != NULL));
    aotc_session_destroy(session);
    aotc_bundle_destroy(bundle);
    aotc_free(&allocator, output.data);
    EXPECT(h.live == 0);
  }
  EXPECT(status == AOTC_OK);
}

static void test_the_callers_memory(const aotc_bundle *bundle) {
  _Alignas(AOTC_ALIGNMENT) char arena[128];
  heap h = {.limit = 100};
  aotc_allocator allocator = {allocate, release, &h};
  aotc_session_options options = {.threads = 3, .arena = arena, .arena_bytes = sizeof arena, .allocator = &allocator};
  aotc_session *session;
  EXPECT(aotc_session_create(bundle, &options, &session, NULL) == AOTC_INVALID_ARGUMENT);
  options.threads = 2;
  EXPECT(aotc_session_create(bundle, &options, &session, NULL) == AOTC_OK);

  int32_t y[100];
  aotc_tensor output = {.data = y, .capacity = sizeof y}, allocated = {0};
  EXPECT(run(session, 101, &output) == AOTC_OUTPUT_TOO_SMALL && output.bytes == 404);
  EXPECT(run(session, 100, &output) == AOTC_OK);
  long calls = h.calls, live = h.live;
  for (int count = 0; count <= 100; count++) EXPECT((run(session, count, &output) == AOTC_OK) == (count != UNLUCKY));
  EXPECT(h.calls == calls);
  EXPECT(run(session, UNLUCKY, &allocated) == AOTC_RUN_FAILED && !allocated.data && h.live == live);
  aotc_session_destroy(session);
  EXPECT(h.live == 0);
}

static void *run_own_session(void *bundle) {
  aotc_session *session;
  EXPECT(aotc_session_create(bundle, &(aotc_session_options){.threads = 3}, &session, NULL) == AOTC_OK);
  for (int count = UNLUCKY + 1; count <= MOST; count++) {
    aotc_tensor output = {0};
    EXPECT(run(session, count, &output) == AOTC_OK);
    aotc_free(NULL, output.data);
    if (count % 64 == 0) usleep(5000);  // Lets the workers fall asleep.
  }
  aotc_session_destroy(session);
  return NULL;
}

static void test_sessions_share_a_bundle(aotc_bundle *bundle) {
  pthread_t other;
  EXPECT(pthread_create(&other, NULL, run_own_session, bundle) == 0);
  run_own_session(bundle);
  pthread_join(other, NULL);
}

static void renew_checksum(uint8_t *data, size_t end) {
  uint32_t low = 1, high = 0;
  for (size_t i = 12; i < end; i++) high = (high + (low = (low + data[i]) % 65521)) % 65521;
  memcpy(data + 8, &(uint32_t){high << 16 | low}, 4);
}

// Damage that gets past the checksum must still never make the loader stray.
static void test_damaged_metadata(const char *path) {
  static uint8_t good[1 << 16];
  FILE *file = fopen(path, "rb");
  size_t bytes = fread(good, 1, sizeof good, file), refusals = 0;
  fclose(file);
  uint64_t code_offset, weights_offset;
  memcpy(&code_offset, good + 16, 8);
  memcpy(&weights_offset, good + 24, 8);
  uint8_t *data = malloc(bytes);
  for (size_t position = 12; position < code_offset; position++) {
    for (unsigned flip = 1; flip <= 0xff; flip = flip * 4 + 3) {
      memcpy(data, good, bytes);
      data[position] ^= flip;
      renew_checksum(data, weights_offset);
      aotc_bundle *bundle;
      aotc_error error;
      refusals += aotc_bundle_load(data, bytes, NULL, &bundle, &error) != AOTC_OK;
      aotc_bundle_destroy(bundle);
    }
  }
  EXPECT(refusals > code_offset && refusals < 4 * (code_offset - 12));

  aotc_bundle *bundle;
  memcpy(data, good, bytes);
  data[weights_offset] ^= 1;
  EXPECT(aotc_bundle_load(data, bytes, &(aotc_bundle_options){NULL, true}, &bundle, NULL) == AOTC_BAD_BUNDLE);
  free(data);
}

int main(int argc, char **argv) {
  aotc_bundle *bundle;
  EXPECT(argc == 2 && aotc_bundle_open(argv[1], NULL, &bundle, NULL) == AOTC_OK);
  test_each_allocation_may_fail(argv[1]);
  test_the_callers_memory(bundle);
  test_sessions_share_a_bundle(bundle);
  test_damaged_metadata(argv[1]);
  aotc_bundle_destroy(bundle);
  return 0;
}
