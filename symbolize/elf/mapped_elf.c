#include "symbolize/elf/mapped_elf.h"

#include "symbolize/elf/module_private.h"

#include <signal.h>
#include <sys/mman.h>

typedef struct GuardedRange {
    const char *start;
    size_t size;
    const struct GuardedRange *next;
} GuardedRange;

static const GuardedRange *volatile guarded;
static struct sigaction earlier_action;

static bool replace_lost_page(char *address)
{
    for (const GuardedRange *range = guarded; range; range = range->next)
        if ((uintptr_t)address - (uintptr_t)range->start < range->size)
            return mmap(address - (uintptr_t)address % PAGE_BYTES, PAGE_BYTES, PROT_READ,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED;
    return false;
}

static void on_bus_error(int signo, siginfo_t *info, void *context G_GNUC_UNUSED)
{
    if (info->si_code == BUS_ADRERR && replace_lost_page(info->si_addr))
        return;
    sigaction(signo, &earlier_action, NULL);
    (void)raise(signo);
}

void mapped_elf_guard(Elf *elf)
{
    static GHashTable *known;
    if (!known) {
        known = g_hash_table_new(NULL, NULL);
        const struct sigaction action = {.sa_sigaction = on_bus_error, .sa_flags = SA_SIGINFO};
        sigaction(SIGBUS, &action, &earlier_action);
    }
    if (!g_hash_table_add(known, elf))
        return;
    GuardedRange *range = g_new0(GuardedRange, 1);
    range->start = elf_rawfile(elf, &range->size);
    range->next = guarded;
    guarded = range;
}

Elf *mapped_elf_open(int fd)
{
    elf_version(EV_CURRENT);
    Elf *elf = elf_begin(fd, ELF_C_READ_MMAP, NULL);
    if (elf_kind(elf) != ELF_K_ELF) {
        elf_end(elf);
        return NULL;
    }
    mapped_elf_guard(elf);
    return elf;
}
