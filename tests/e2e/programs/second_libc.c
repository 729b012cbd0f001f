/* Loads the C library again, in a namespace of its own. */
#include "../../cases/case.h"

#include <dlfcn.h>

int main(void)
{
    CHECK(dlmopen(LM_ID_NEWLM, "libc.so.6", RTLD_NOW) != NULL);
}
