/* Reads values from a fuzzer's bytes. Once they run out, numbers are 0 and texts are empty. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct {
    const uint8_t *next;
    size_t left;
    GPtrArray *texts;
} Input;

/* Little-endian, of up to 8 bytes. */
uint64_t input_number(Input *input, size_t size);
/* Takes one byte, so the limit is at most 256. */
unsigned input_below(Input *input, unsigned limit);
#define INPUT_PICK(input, array) ((array)[input_below(input, G_N_ELEMENTS(array))])
/* Up to the next NUL. It lasts for the run, in a block of its own so that ASan sees an overrun. */
char *input_text(Input *input);
