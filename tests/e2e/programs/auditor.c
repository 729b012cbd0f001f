/* For LD_AUDIT. It brings a C library of its own, which loads before the program's. */
#include <unistd.h>

unsigned la_version(unsigned version)
{
    return getpid() > 0 ? version : 0;
}
