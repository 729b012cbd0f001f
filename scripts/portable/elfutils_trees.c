/* The archives of elfutils 0.192, as in Debian 13, call these but leave them out. Each takes a
 * structure that starts with the root of a tsearch() tree. dlwatch uses libdw from one thread, so
 * they need no lock. They are weak, in case a distribution has mended its archives. */
#include <elfutils/version.h>
#include <search.h>
#include <stddef.h>

#if _ELFUTILS_VERSION == 192

#define SUPPLIED __attribute__((weak))

typedef int Comparison(const void *, const void *);
typedef void *TreeOperation(const void *key, void **root, Comparison *order);

SUPPLIED TreeOperation eu_tsearch, eu_tfind, eu_tdelete;
SUPPLIED void eu_search_tree_init(void **root);
SUPPLIED void eu_search_tree_fini(void **root, void (*free_key)(void *));

void *eu_tsearch(const void *key, void **root, Comparison *order)
{
    return tsearch(key, root, order);
}

void *eu_tfind(const void *key, void **root, Comparison *order)
{
    return tfind(key, root, order);
}

void *eu_tdelete(const void *key, void **root, Comparison *order)
{
    return tdelete(key, root, order);
}

void eu_search_tree_init(void **root)
{
    *root = NULL;
}

void eu_search_tree_fini(void **root, void (*free_key)(void *))
{
    tdestroy(*root, free_key);
    *root = NULL;
}

#endif
