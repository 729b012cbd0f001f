/* A made-up process, laid out alike on every run: some data, and the real C library. */
#pragma once

#include "tests/fuzz/input.h"
#include "tracee/target.h"

enum {
    FAKE_PID = 1 << 23,    /* above any pid_max */
    FAKE_DATA = 0x10000,   /* private memory */
    FAKE_SHARED = 0x20000, /* the same bytes, as a shared mapping */
    FAKE_DATA_SIZE = 4096, /* the unwinder reads whole pages */
    FAKE_LIBC = 0x40000000,
};

/* `data` is not copied. The C library goes by `libc_path`, which decides whose it is taken for. */
Target *fake_target_new(const uint8_t data[FAKE_DATA_SIZE], const char *libc_path);

/* The start of a function in the fake's C library. */
uint64_t fake_libc_function(const char *name);
/* An address in or soon after one of the functions that waits are told apart by. */
uint64_t fake_code_address(Input *input);
/* Mostly small values and pointers, as only those get past the decoders' first checks. */
uint64_t fake_word(Input *input);

/* Where the file that holds one of our own addresses starts. */
uint64_t own_file_start(const void *inside);
/* Appends that file's Mappings, moved so that it starts at `base`. */
void own_file_mappings(const void *inside, uint64_t base, GArray *mappings);
const void *own_libc_function(const char *name);
