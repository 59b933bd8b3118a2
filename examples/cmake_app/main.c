// Reads a digit that is drawn on standard input, in 16 rows of 16 characters where # is ink.
#include <stdio.h>

#include "digits.h"

int main(void) {
  float image[DIGITS_INPUT_IMAGE_ELEMENTS] = {0}, odds[DIGITS_OUTPUT_PROBABILITIES_ELEMENTS];
  char pixel;
  for (int i = 0; i < DIGITS_INPUT_IMAGE_ELEMENTS && scanf(" %c", &pixel) == 1; i++) image[i] = pixel == '#';

  aotc_tensor in = {.data = image, .bytes = sizeof image, .type = AOTC_F32, .rank = 4, .shape = {1, 1, 16, 16}};
  aotc_tensor out = {.data = odds, .capacity = sizeof odds};
  aotc_bundle *bundle = NULL;
  aotc_session *session = NULL;
  aotc_error error;
  bool failed = digits_load(NULL, &bundle, &error) || aotc_session_create(bundle, NULL, &session, &error) ||
                aotc_session_run(session, &in, 1, &out, 1, &error);
  if (failed) fprintf(stderr, "%s\n", error.message);
  for (int digit = 0; !failed && digit < 10; digit++) printf("%d: %5.1f%%\n", digit, 100 * odds[digit]);
  aotc_session_destroy(session);
  aotc_bundle_destroy(bundle);
  return failed;
}
