/* The AN547 boots from its instruction memory, which plays the part of flash here. */
MEMORY {
  FLASH (rx) : ORIGIN = 0x00000000, LENGTH = 512K
  RAM (rw) : ORIGIN = 0x20000000, LENGTH = 512K
}

ENTRY(reset)

SECTIONS {
  .vectors : { KEEP(*(.vectors)) } > FLASH

  /* These two are optional: .text and .rodata would take their contents. They can go to any memory that suits. */
  .model_code : { *(.text.aotc_code.*) } > FLASH
  .model_weights : { *(.rodata.aotc_weights.*) } > FLASH

  .text : { *(.text .text.*) } > FLASH
  .rodata : { *(.rodata .rodata.*) } > FLASH

  /* The stack comes first, so that an overflow leaves RAM and faults. */
  .stack (NOLOAD) : { . += 8K; stack_top = .; } > RAM
  .data : ALIGN(4) { data_start = .; *(.data .data.*) . = ALIGN(4); data_end = .; } > RAM AT > FLASH
  data_image = LOADADDR(.data);
  .bss (NOLOAD) : ALIGN(4) { bss_start = .; *(.bss .bss.*) . = ALIGN(4); bss_end = .; } > RAM AT > RAM

  /DISCARD/ : { *(.ARM.exidx* .ARM.extab*) }
}
