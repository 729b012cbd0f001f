/* Keeps the heaviest keys of an endless stream in a table of fixed size, by the Space-Saving
 * algorithm (Metwally, Agrawal and El Abbadi, 2005). A key that has more than 1/capacity of all the
 * weight is never lost, however late it comes. */
#pragma once

#include <glib.h>
#include <stdint.h>

typedef struct Heaviest Heaviest;

typedef struct {
    GBytes *key;
    int64_t weight;    /* since it last entered the table, so never too much */
    int64_t inherited; /* from the entry that it replaced */
    void *value;       /* NULL in a new entry */
} HeavyEntry;

Heaviest *heaviest_new(unsigned capacity, GDestroyNotify free_value);
void heaviest_free(Heaviest *table);
HeavyEntry *heaviest_find(const Heaviest *table, GBytes *key);
/* May free another entry. */
HeavyEntry *heaviest_add(Heaviest *table, GBytes *key, int64_t weight);
/* The HeavyEntries, heaviest first. The caller unrefs the array. */
GPtrArray *heaviest_in_order(const Heaviest *table);
