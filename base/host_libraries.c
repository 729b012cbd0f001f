#include "base/host_libraries.h"

#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <stddef.h>

bool host_libraries_can_be_loaded(void)
{
    return true;
}

bool host_libc_exports(const char *name)
{
    static void *libc;
    if (!libc)
        libc = dlopen(LIBC_SO, RTLD_LAZY | RTLD_NOLOAD);
    return libc && dlsym(libc, name);
}
