/* Reads a code object: its names, and its tables of lines and of exception handlers. An offset
 * counts bytes from its first instruction. */
#pragma once

#include "runtimes/python/interpreter.h"

typedef struct {
    Address address;
    char *name, *file;
    GByteArray *lines, *handlers;
    GArray *local_names; /* the address of a string for each variable, in the order of the slots */
    int first_line;
    unsigned stack_size;
} PythonCode;

/* Where an exception would go, and how much of the frame's value stack would be kept. */
typedef struct {
    int64_t target;
    unsigned depth;
} PythonHandler;

/* NULL unless it is one. It lasts as long as the Python. */
const PythonCode *python_code(Python *python, Address object);
/* 0 if the instruction has none. */
int python_code_line(const Python *python, const PythonCode *code, int64_t offset);
/* From 3.11 on. */
bool python_code_handler(const PythonCode *code, int64_t offset, PythonHandler *handler);
/* An offset in the `with` statement that has this handler. */
int64_t python_code_with_statement(Python *python, const PythonCode *code, int64_t handler);
/* Whether it uses a global or an attribute of this name. */
bool python_code_mentions(Python *python, const PythonCode *code, const char *name);
