// Start-up code for the Cortex-M55 of an MPS3 AN547, with a console and an exit through semihosting.
#include "board.h"

#include <stdint.h>

enum { SYS_WRITE0 = 0x04, SYS_EXIT = 0x18 };
enum { APPLICATION_EXIT = 0x20026, RUN_TIME_ERROR = 0x20023 };

#define CPACR (*(volatile uint32_t *)0xe000ed88)
#define CPACR_FPU_AND_HELIUM (0xfu << 20)

extern uint32_t data_image[], data_start[], data_end[], bss_start[], bss_end[], stack_top[];  // from an547.ld

int main(void);

static void semihost(uintptr_t operation, uintptr_t argument) {
  register uintptr_t r0 __asm__("r0") = operation, r1 __asm__("r1") = argument;
  __asm__ volatile("bkpt 0xab" : "+r"(r0) : "r"(r1) : "memory");
}

void board_print_line(const char *text) {
  semihost(SYS_WRITE0, (uintptr_t)text);
  semihost(SYS_WRITE0, (uintptr_t)"\n");
}

// Not inlined, since the compiler may give these loops to Helium, which is off at reset.
__attribute__((noinline)) static void start(void) {
  for (uint32_t *word = data_start, *image = data_image; word < data_end;) *word++ = *image++;
  for (uint32_t *word = bss_start; word < bss_end;) *word++ = 0;
  semihost(SYS_EXIT, main() == 0 ? APPLICATION_EXIT : RUN_TIME_ERROR);
}

void reset(void) {
  CPACR |= CPACR_FPU_AND_HELIUM;
  __asm__ volatile("dsb\n\tisb" : : : "memory");
  start();
}

static void fault(void) {
  board_print_line("The CPU took a fault.");
  semihost(SYS_EXIT, RUN_TIME_ERROR);
}

__attribute__((section(".vectors"), used)) static const struct {
  uint32_t *stack;
  void (*reset)(void), (*nmi)(void), (*hard_fault)(void);
} VECTORS = {stack_top, reset, fault, fault};
