/* The command line of shapes.c and shapes_cxx.cpp, which is lockload.c's: PROGRAM SHAPE ROUNDS.
 * Each prints a checksum that depends on neither tool nor schedule. */
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    const char *name;
    long (*run)(long rounds);
} Shape;

/* `shapes` ends with a nameless entry. */
static inline int run_shape(const Shape *shapes, int argc, char **argv)
{
    for (const Shape *shape = shapes; argc == 3 && shape->name; shape++)
        if (strcmp(argv[1], shape->name) == 0)
            return printf("%ld\n", shape->run(atol(argv[2]))) < 0;
    fprintf(stderr, "usage: %s SHAPE ROUNDS\nshapes:", argv[0]);
    for (const Shape *shape = shapes; shape->name; shape++)
        fprintf(stderr, " %s", shape->name);
    fputc('\n', stderr);
    return 2;
}
