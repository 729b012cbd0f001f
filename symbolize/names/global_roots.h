/* GlobalRoots chooses the static variables whose pointers are worth following: in a small program
 * all of them, in a large one those near the code that is running or pointing near the object. */
#pragma once

#include "symbolize/names/typed_memory.h"

typedef struct GlobalRoots GlobalRoots;

/* Roots go into `memory`, which must outlive this. */
GlobalRoots *global_roots_new(Layout *layout, TypedMemory *memory);
void global_roots_free(GlobalRoots *roots);

void global_roots_add_for_code(GlobalRoots *roots, Place code);
void global_roots_add_for_program(GlobalRoots *roots);
void global_roots_add_for_object(GlobalRoots *roots, Address object);
