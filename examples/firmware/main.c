// Reads one drawn digit with the classifier. There is no heap: this file owns all the RAM that the model uses.
#include "board.h"
#include "digits.h"

enum { SIDE = 16 };

static const char DRAWING[SIDE][SIDE + 1] = {
    "................",  //
    "................",  //
    "......####......",  //
    "....########....",  //
    "....#.....##....",  //
    ".........##.....",  //
    "........##......",  //
    "......###.......",  //
    "........###.....",  //
    "..........##....",  //
    "..........##....",  //
    "..........##....",  //
    "....###.###.....",  //
    "......###.......",  //
    "................",  //
    "................",
};

static _Alignas(DIGITS_ARENA_ALIGNMENT) uint8_t arena[DIGITS_ARENA_BYTES];
static float image[DIGITS_INPUT_IMAGE_ELEMENTS], odds[DIGITS_OUTPUT_PROBABILITIES_ELEMENTS];

int main(void) {
  for (int row = 0; row < SIDE; row++) {
    for (int column = 0; column < SIDE; column++) image[row * SIDE + column] = DRAWING[row][column] == '#';
    board_print_line(DRAWING[row]);
  }

  const char *failure = digits_run(arena, image, odds);
  if (failure) {
    board_print_line(failure);
    return 1;
  }

  int best = 0;
  for (int digit = 1; digit < DIGITS_OUTPUT_PROBABILITIES_ELEMENTS; digit++) {
    if (odds[digit] > odds[best]) best = digit;
  }
  char answer[] = "This is a ?";
  answer[sizeof answer - 2] = (char)('0' + best);
  board_print_line(answer);
  return 0;
}
