// An exported model on static memory. It prints the sum of the output's elements for an input of 0, 1, 2 and so on.
#include "../runner/runner.h"
#include "../runner/system.h"
#include "../src/base.h"
#include "out/model.h"

static _Alignas(AOTC_ALIGNMENT) uint8_t state[2048], arena[MODEL_ARENA_BYTES];
static int8_t x[MODEL_INPUT_X_ELEMENTS], y[MODEL_OUTPUT_Y0_ELEMENTS];
static aotc_error error;

static aotc_status run(void) {
  aotc_allocator allocator = aotc_fixed_allocator(state, sizeof state);
  aotc_session_options options = {.arena = arena, .arena_bytes = sizeof arena, .allocator = &allocator};
  aotc_tensor input = {.data = x, .bytes = sizeof x, .type = AOTC_I8, .rank = 4, .shape = MODEL_INPUT_X_SHAPE};
  aotc_tensor output = {.data = y, .capacity = sizeof y};
  aotc_bundle *bundle;
  aotc_session *session;
  AOTC_TRY(model_load(&(aotc_bundle_options){.allocator = &allocator}, &bundle, &error));
  AOTC_TRY(aotc_session_create(bundle, &options, &session, &error));
  return aotc_session_run(session, &input, 1, &output, 1, &error);
}

int main(int argc, char **argv) {
  (void)argc;
  (void)argv;
  for (size_t i = 0; i < sizeof x; i++) x[i] = (int8_t)i;
  aotc_status status = run();
  if (status != AOTC_OK) return aotc_runner_report(status, &error);
  long long sum = 0;
  for (size_t i = 0; i < sizeof y; i++) sum += y[i];
  aotc_fail(&error, AOTC_OK, "%lld", sum);
  aotc_system_print(AOTC_STDOUT, error.message);
  return 0;
}
