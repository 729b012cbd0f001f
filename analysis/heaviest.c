#include "analysis/heaviest.h"

#include "base/each.h"

struct Heaviest {
    GPtrArray *entries;
    GHashTable *by_key;
    unsigned capacity;
    GDestroyNotify free_value;
};

Heaviest *heaviest_new(unsigned capacity, GDestroyNotify free_value)
{
    const Heaviest table = {g_ptr_array_new_with_free_func(g_free),
                            g_hash_table_new(g_bytes_hash, g_bytes_equal), capacity, free_value};
    return g_memdup2(&table, sizeof table);
}

static void clear_entry(const Heaviest *table, HeavyEntry *entry)
{
    g_hash_table_remove(table->by_key, entry->key);
    if (entry->value)
        table->free_value(entry->value);
    g_bytes_unref(entry->key);
}

void heaviest_free(Heaviest *table)
{
    EACH_POINTER (HeavyEntry, entry, table->entries)
        clear_entry(table, entry);
    g_ptr_array_unref(table->entries);
    g_hash_table_unref(table->by_key);
    g_free(table);
}

HeavyEntry *heaviest_find(const Heaviest *table, GBytes *key)
{
    return g_hash_table_lookup(table->by_key, key);
}

static HeavyEntry *make_room(Heaviest *table)
{
    if (table->entries->len < table->capacity) {
        HeavyEntry *entry = g_new0(HeavyEntry, 1);
        g_ptr_array_add(table->entries, entry);
        return entry;
    }
    HeavyEntry *lightest = g_ptr_array_index(table->entries, 0);
    EACH_POINTER (HeavyEntry, entry, table->entries)
        if (entry->weight + entry->inherited < lightest->weight + lightest->inherited)
            lightest = entry;
    clear_entry(table, lightest);
    *lightest = (HeavyEntry){.inherited = lightest->weight + lightest->inherited};
    return lightest;
}

HeavyEntry *heaviest_add(Heaviest *table, GBytes *key, int64_t weight)
{
    HeavyEntry *entry = heaviest_find(table, key);
    if (!entry) {
        entry = make_room(table);
        entry->key = g_bytes_ref(key);
        g_hash_table_insert(table->by_key, key, entry);
    }
    entry->weight += weight;
    return entry;
}

static gint compare_weights(gconstpointer a, gconstpointer b)
{
    const int64_t left = (*(HeavyEntry *const *)a)->weight;
    const int64_t right = (*(HeavyEntry *const *)b)->weight;
    return (left < right) - (left > right);
}

GPtrArray *heaviest_in_order(const Heaviest *table)
{
    GPtrArray *sorted = g_ptr_array_new();
    g_ptr_array_extend(sorted, table->entries, NULL, NULL);
    g_ptr_array_sort(sorted, compare_weights);
    return sorted;
}
