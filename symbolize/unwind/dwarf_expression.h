/* This is the evaluator of DWARF expressions, for unwind tables and variables' locations alike. */
#pragma once

#include "tracee/page_cache.h"

#include <elfutils/libdw.h>

typedef struct {
    Registers registers;
    Address cfa; /* NULL if unknown */
    Target *target;
    PageCache *cache; /* of that target; may be NULL */
    /* Gives the number pushed by an operation that needs debug info; may be NULL. */
    bool (*operand)(const void *context, const Dwarf_Op *op, uint64_t *value);
    const void *context;
} ExpressionInputs;

typedef struct {
    uint64_t number;
    bool in_memory; /* the number is where the value lies, not the value */
} ExpressionResult;

/* Fails on an unknown register or operation, and on memory that cannot be read. */
bool expression_evaluate(const ExpressionInputs *inputs, const Dwarf_Op *ops, size_t count,
                         ExpressionResult *result);
/* Whether an operation says that the value is in a register, and in which. */
bool expression_names_register(const Dwarf_Op *op, uint64_t *which);
