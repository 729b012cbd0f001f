/* Writes a jump of its own over munmap, as UCX does in MPI_Init, once it has read a line. It calls
 * munmap when its input ends. Were dlwatch to put back the bytes that it saved, it would cut that
 * jump in two. With an argument, it leaves that call to a child, and ends.
 */
#include "../../cases/case.h"

#include <dlfcn.h>
#include <stdint.h>

#define PAGE ((size_t)getpagesize())
static volatile int calls;

static int own_munmap(void *start, size_t size)
{
    calls++;
    return (int)syscall(SYS_munmap, start, size);
}

static void redirect(uint8_t *entry, uintptr_t to)
{
#ifdef __aarch64__
    enum { TARGET_AT = 12 }; /* bti c; ldr x16, to; br x16 */
    uint8_t jump[20] = {0x5f, 0x24, 0x03, 0xd5, 0x50, 0, 0, 0x58, 0, 0x02, 0x1f, 0xd6};
#else
    enum { TARGET_AT = 2 }; /* mov $to,%r11; jmp *%r11 */
    uint8_t jump[] = {0x49, 0xbb, [10] = 0x41, 0xff, 0xe3};
#endif
    uint8_t *page = entry - (uintptr_t)entry % PAGE;
    const size_t span = entry + sizeof jump - page;
    memcpy(jump + TARGET_AT, &to, sizeof to);
    CHECK(mprotect(page, span, PROT_READ | PROT_WRITE | PROT_EXEC) == 0);
    memcpy(entry, jump, sizeof jump);
    __builtin___clear_cache((char *)entry, (char *)entry + sizeof jump);
    CHECK(mprotect(page, span, PROT_READ | PROT_EXEC) == 0);
}

int main(int argc, char **argv)
{
    (void)argv;
    static pthread_mutex_t lock;
    say("ready");
    CHECK(getchar() == '\n');
    redirect(dlsym(RTLD_DEFAULT, "munmap"), (uintptr_t)own_munmap);
    if (argc > 1) {
        int locked[2];
        char byte;
        CHECK(pipe(locked) == 0);
        if (fork() != 0)
            return read(locked[0], &byte, 1) != 1;
        touch(&lock);
        CHECK(write(locked[1], "", 1) == 1);
    }
    say("done");
    CHECK(getchar() == EOF);
    CHECK(munmap(shared_memory(PAGE), PAGE) == 0 && calls == 1);
    say("unmapped");
}
