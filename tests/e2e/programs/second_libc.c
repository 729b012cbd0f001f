/* Loads the C library again, in a namespace of its own, and inverts two locks with one side going
 * through each copy. */
#include "../../cases/case.h"

#include <dlfcn.h>

typedef int LockFunction(pthread_mutex_t *);

static pthread_mutex_t left, right;

int main(void)
{
    void *libc = dlmopen(LM_ID_NEWLM, "libc.so.6", RTLD_NOW);
    CHECK(libc != NULL);
    LockFunction *lock = dlsym(libc, "pthread_mutex_lock"),
                 *unlock = dlsym(libc, "pthread_mutex_unlock");
    CHECK(lock(&left) == 0 && lock(&right) == 0 && unlock(&right) == 0 && unlock(&left) == 0);
    CHECK(dlclose(libc) == 0);
    nest(&right, &left);
}
