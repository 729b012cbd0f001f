#include "symbolize/elf/mapped_elf.h"

#include "symbolize/elf/module_private.h"

#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

typedef struct {
    const char *start;
    size_t size;
} GuardedRange;

/* Elf -> GuardedRange. The handler may read it, as the fault never arises while it is changed. */
static GHashTable *guarded;
static struct sigaction earlier_action;

static gboolean has_address(void *elf G_GNUC_UNUSED, void *data, void *address)
{
    const GuardedRange *range = data;
    return (uintptr_t)address - (uintptr_t)range->start < range->size;
}

static bool replace_lost_page(char *address)
{
    const size_t page = (size_t)getpagesize();
    return g_hash_table_find(guarded, has_address, address) &&
           mmap(address - (uintptr_t)address % page, page, PROT_READ,
                MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED;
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
    if (!guarded) {
        guarded = g_hash_table_new_full(NULL, NULL, NULL, g_free);
        const struct sigaction action = {.sa_sigaction = on_bus_error, .sa_flags = SA_SIGINFO};
        sigaction(SIGBUS, &action, &earlier_action);
    }
    if (g_hash_table_contains(guarded, elf))
        return;
    GuardedRange *range = g_new0(GuardedRange, 1);
    range->start = elf_rawfile(elf, &range->size);
    g_hash_table_insert(guarded, elf, range);
}

void mapped_elf_unguard(void *elf)
{
    g_hash_table_remove(guarded, elf);
}

void mapped_elf_close(void *elf)
{
    mapped_elf_unguard(elf);
    elf_end(elf);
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
