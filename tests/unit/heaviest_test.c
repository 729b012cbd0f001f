#include "analysis/heaviest.h"
#include "tests/unit/run_cases.h"

#include <check.h>

enum { CAPACITY = 16, KEYS = 10000 };

static int values_alive;

static void free_value(void *value G_GNUC_UNUSED)
{
    values_alive--;
}

static void add(Heaviest *table, int number, int64_t weight)
{
    g_autoptr(GBytes) key = g_bytes_new(&number, sizeof number);
    HeavyEntry *entry = heaviest_add(table, key, weight);
    values_alive += !entry->value;
    entry->value = GINT_TO_POINTER(number);
}

/* Each of its samples is lighter than any entry that is there when it comes. */
START_TEST(a_late_heavy_key_wins_in_a_full_table)
{
    Heaviest *table = heaviest_new(CAPACITY, free_value);
    for (int key = 1; key <= CAPACITY; key++)
        add(table, key, 100);
    for (int key = 1; key <= KEYS; key++) {
        add(table, -1, 1);
        add(table, CAPACITY + key, 1);
        ck_assert_int_le(values_alive, CAPACITY);
    }
    g_autoptr(GPtrArray) entries = heaviest_in_order(table);
    const HeavyEntry *first = g_ptr_array_index(entries, 0);
    ck_assert_int_eq(GPOINTER_TO_INT(first->value), -1);
    ck_assert(first->weight > KEYS * 9 / 10 && first->weight <= KEYS);
    heaviest_free(table);
    ck_assert_int_eq(values_alive, 0);
}
END_TEST

int main(void)
{
    TCase *tests = tcase_create("heaviest");
    tcase_add_test(tests, a_late_heavy_key_wins_in_a_full_table);
    return run_cases_within("heaviest", tests, 4);
}
