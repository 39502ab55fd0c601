/* Each board names its memories: BOOT, where the core starts, FLASH and RAM. */

ENTRY(board_reset)

SECTIONS {
  .start : { KEEP(*(.start)) } > BOOT
  .text : { *(.text .text.* .rodata .rodata.* .srodata .srodata.*) } > FLASH

  /* The stack comes first, so that it cannot grow into the data. */
  .stack (NOLOAD) : ALIGN(16) {
    board_stack_bottom = .;
    . += 64K;
    board_stack_top = .;
  } > RAM
  .data : ALIGN(4) {
    board_data = .;
    *(.data .data.* .sdata .sdata.*)
    board_data_end = .;
  } > RAM AT > FLASH
  board_data_image = LOADADDR(.data);
  .bss (NOLOAD) : ALIGN(4) {
    board_bss = .;
    *(.bss .bss.* .sbss .sbss.*)
    board_bss_end = .;
  } > RAM
  board_free = .;
  board_free_end = ORIGIN(RAM) + LENGTH(RAM);

  /DISCARD/ : { *(.ARM.exidx .ARM.exidx.* .eh_frame) }
}
