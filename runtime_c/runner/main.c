// aotc-run: runs any bundle on .npy files.
#include "runner.h"
#include "system.h"

int main(int argc, char **argv) {
  if (argc < 2 || argv[1][0] == '-') {
    aotc_system_print(AOTC_STDERR, "usage: aotc-run BUNDLE " AOTC_RUNNER_USAGE "\n");
    return AOTC_INVALID_ARGUMENT;
  }
  aotc_error error;
  aotc_bundle *bundle;
  aotc_bundle_options options = {.allocator = aotc_system_allocator(), .verify_weights = true};
  aotc_status status = aotc_bundle_open(argv[1], &options, &bundle, &error);
  if (status != AOTC_OK) return aotc_runner_report(status, &error);
  int exit_status = aotc_runner_main(bundle, argv + 2);
  aotc_bundle_destroy(bundle);
  return exit_status;
}
