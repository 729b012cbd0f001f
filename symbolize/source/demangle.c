#include "symbolize/source/demangle.h"

#include <glib.h>
#include <libiberty/demangle.h>
#include <string.h>

/* Dots also occur inside Go's and Rust's names, so only known suffixes go. */
char *demangle_without_clone_suffix(const char *symbol)
{
    static const char *const suffixes[] = {
        ".cold",    ".isra.",      ".constprop.",   ".part.",   ".lto_priv.", ".llvm.",
        ".__uniq.", ".localalias", ".specialized.", ".__part.", "._omp_fn."};
    char *name = g_strdup(symbol);
    for (size_t i = 0; i < G_N_ELEMENTS(suffixes); i++) {
        char *suffix = g_strrstr(name, suffixes[i]);
        if (suffix && suffix != name && !g_ascii_isalpha(suffix[strlen(suffixes[i])]))
            *suffix = '\0';
    }
    return name;
}

char *demangle_copy(const char *symbol, bool with_parameters)
{
    g_autofree char *bare = demangle_without_clone_suffix(symbol);
    const int options = DMGL_AUTO | DMGL_ANSI | DMGL_RET_DROP | (with_parameters ? DMGL_PARAMS : 0);
    g_autofree char *readable = cplus_demangle(bare, options);
    return readable ? g_steal_pointer(&readable) : g_steal_pointer(&bare);
}

const char *demangle_function(const char *symbol, bool with_parameters)
{
    g_autofree char *name = demangle_copy(symbol, with_parameters);
    return g_intern_string(name);
}

bool demangle_is_rust(const char *symbol)
{
    g_autofree char *bare = demangle_without_clone_suffix(symbol);
    g_autofree char *readable = rust_demangle(bare, 0);
    return readable != NULL;
}
