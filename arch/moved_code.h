/* What each processor supplies to moved_code.c, which plans how instructions move. */
#pragma once

#include "arch/patch_code.h"

typedef enum {
    MOVE_PLAIN,
    MOVE_PADDING,
    MOVE_BRANCH, /* a direct one, conditional or not */
    MOVE_CALL,   /* likewise; it is made to return to its old place, which has unwind tables */
} MoveKind;

typedef struct {
    MoveKind kind;
    size_t length, moved_length;
    size_t target; /* of a branch or call, from the start of the function; huge if it lies before */
} Movable;

/* Fails if there is no instruction at that offset. */
bool movable_at(const Function *function, size_t offset, Movable *instruction);
/* Writes it out to run at `at`. `target` is where a branch or call now leads. */
bool movable_write(const Function *function, size_t offset, Address at, Address target,
                   uint8_t *out);
/* How many of a function's bytes a trap or a jump takes. */
size_t movable_bytes_patched(const Function *function, size_t patch_size);
