/* A flat image that runs at any address. */
SECTIONS
{
    .image 0 : { *(.head) *(.text .text.*) *(.rodata .rodata.*) image_end = .; }
    .writable : { *(.data .data.* .bss .bss.* .got .got.*) }
    /DISCARD/ : { *(.comment .note.* .eh_frame) }
}
ASSERT(SIZEOF(.writable) == 0, "the recorder may have no writable or relocated data")
