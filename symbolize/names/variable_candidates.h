/* This lists the static variables in a module that go by one identifier. */
#pragma once

#include "symbolize/names/static_variables.h"

typedef struct {
    Module *module;
    Extent extent;
    char *name;                     /* qualified */
    const char *file;               /* its source file, or else the module's path */
    int line;                       /* 0 if unknown */
    const StaticVariable *variable; /* NULL without debug info */
    bool thread_local;
} VariableCandidate;

/* A GArray of VariableCandidate. */
GArray *candidates_named(Module *module, const char *identifier);
/* Whether `tail` is all of `text`, or its last parts. */
bool ends_with_parts(const char *text, const char *separator, const char *tail);
