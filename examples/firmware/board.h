// What the firmware needs of its board.
#ifndef BOARD_H
#define BOARD_H

void board_print_line(const char *text);

#endif
