/* glibc's uncontended lock calls leave the vector registers alone, and so must a probe.
 * Expected: no deadlock detected
 * Build: -Wl,-z,now
 */
#include "../case.h"

#define EACH_REGISTER(text) ".irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15\n" text "\n.endr\n"
#ifdef __aarch64__
#define LOAD "ldr q\\n, [%0, #16*\\n]"
#define STORE "str q\\n, [%0, #16*\\n]"
#else
#define LOAD "movdqu 16*\\n(%0), %%xmm\\n"
#define STORE "movdqu %%xmm\\n, 16*\\n(%0)"
#endif

typedef int LockCall(pthread_mutex_t *);
static pthread_mutex_t outer, locks[100];
static unsigned char before[256], after[256];

static void call_and_compare(LockCall *call, pthread_mutex_t *lock)
{
    __asm__ volatile(EACH_REGISTER(LOAD) : : "r"(before) : "memory");
    call(lock);
    __asm__ volatile(EACH_REGISTER(STORE) : : "r"(after) : "memory");
    CHECK(memcmp(before, after, sizeof before) == 0);
}

int main(void)
{
    for (size_t i = 0; i < sizeof before; i++)
        before[i] = (unsigned char)i;
    pthread_mutex_lock(&outer);
    for (int i = 0; i < 5000; i++) {
        call_and_compare(pthread_mutex_lock, &locks[i % 100]);
        call_and_compare(pthread_mutex_unlock, &locks[i % 100]);
    }
    pthread_mutex_unlock(&outer);
}
