/* Loads as compilers write them, in assembly so that each is sure to overwrite its address. */
#pragma once

#include "../case.h"

int tallies[2] __attribute__((aligned(8)));
char flags[8] __attribute__((aligned(8)));

int load_indexed(long index);
int load_from_frame(int index);
int load_through_pointer(const int *element);

#define FUNCTION(name, body)                                                                       \
    __asm__(".pushsection .text; .type " #name ", @function; " #name ": .cfi_startproc;" body      \
            "; ret; .cfi_endproc; .size " #name ", . - " #name "; .popsection")

FUNCTION(load_indexed, "lea flags(%rip), %rax; movzbl (%rax,%rdi), %eax");
FUNCTION(load_from_frame, "mov %edi, -4(%rsp); mov -4(%rsp), %eax; cltq; lea flags(%rip), %rdx;"
                          "add %rdx, %rax; movzbl (%rax), %eax");
FUNCTION(load_through_pointer, "mov (%rdi), %edi; mov %edi, %eax");

static bool indexed, from_frame;

static inline void choose_load(char *const *argv)
{
    indexed = variant_is(argv, "indexed");
    from_frame = variant_is(argv, "from_frame");
}

static inline int read_element(int index)
{
    return indexed      ? load_indexed(index)
           : from_frame ? load_from_frame(index)
                        : load_through_pointer(&tallies[index]);
}

static inline void write_element(int index)
{
    if (indexed || from_frame)
        flags[index] = 1;
    else
        tallies[index] = 1;
}
