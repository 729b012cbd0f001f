/* GLib abandons its table of interned strings each time it grows, and without frame pointers in
 * GLib no suppression can name that leak. So the linker sends the calls to a table of our own. */
#include <glib.h>

const char *__wrap_g_intern_string(const char *text);
const char *__wrap_g_intern_static_string(const char *text);

const char *__wrap_g_intern_string(const char *text)
{
    static GHashTable *strings;
    strings = strings ? strings : g_hash_table_new(g_str_hash, g_str_equal);
    char *interned = text ? g_hash_table_lookup(strings, text) : NULL;
    if (text && !interned)
        g_hash_table_add(strings, interned = g_strdup(text));
    return interned;
}

const char *__wrap_g_intern_static_string(const char *text)
{
    return __wrap_g_intern_string(text);
}
