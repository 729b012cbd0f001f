#include "tests/fuzz/core_seeds.h"

#include "base/each.h"
#include "libc_layout.h"
#include "tests/fuzz/fake_target.h"
#include "tracee/core/dump.h"

#include <elf.h>
#include <errno.h>
#include <linux/futex.h>
#include <pthread.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/procfs.h>
#include <sys/syscall.h>

enum { PROGRAM = 0x10000000, VDSO = 0x50000000, THREADS = 3, FIRST_TID = 4242, CONTENDED = 2 };

typedef struct Account {
    pthread_mutex_t lock;
    struct Account *next;
} Account;

/* The globals and the stacks. It fills a page, as the unwinder reads no less. */
typedef struct {
    _Alignas(PAGE_BYTES) uint64_t control_block[GLIBC_THREAD_TID / 8 + 1];
    pthread_mutex_t ledger_lock;
    Account *accounts;
    uint32_t barrier[4];
    uint64_t stacks[THREADS][16];
} Bank;

/* Its place and its type, in our own debug info, give the dumped locks their names. */
Bank core_seeds_bank = {.barrier = {1}};

typedef enum { SCENE_CYCLE, SCENE_BARRIER, SCENE_IN_VDSO, SCENES } TreeSample;

typedef struct {
    Bank bank;
    Account account; /* on the heap */
    MachineState threads[THREADS];
} Dumped;

static uint64_t in_program(const void *own)
{
    return PROGRAM + (uintptr_t)own - own_file_start(&core_seeds_bank);
}

static MachineState waiting_in(const char *function, uint64_t word, uint64_t command,
                               uint64_t value)
{
    return (MachineState){.orig_rax = SYS_futex,
                          .rax = (uint64_t)-EINTR,
                          .rdi = word,
                          .rsi = command,
                          .rdx = value,
                          .rip = fake_libc_function(function),
                          .cs = 0x33};
}

static MachineState waiting_for(pthread_mutex_t *mutex, uint64_t address, pid_t owner)
{
    mutex->__data.__lock = CONTENDED;
    mutex->__data.__owner = owner;
    mutex->__data.__nusers = 1;
    return waiting_in("pthread_mutex_lock", address, FUTEX_WAIT_PRIVATE, CONTENDED);
}

/* The first thread joins the second, which waits for a lock that the third holds. Each seems
 * called from where this is, as the unwinder wants a real return address. */
G_GNUC_NO_INLINE static void arrange(Dumped *dumped, TreeSample scene)
{
    Bank *bank = &dumped->bank;
    MachineState *threads = dumped->threads;
    const uint64_t block = in_program(core_seeds_bank.control_block);
    bank->control_block[0] = bank->control_block[2] = block;
    bank->control_block[GLIBC_THREAD_TID / 8] = FIRST_TID + 1;
    bank->accounts = dumped->account.next = (Account *)FAKE_DATA;
    threads[0] =
        waiting_in("pthread_join", block + GLIBC_THREAD_TID, FUTEX_WAIT_BITSET, FIRST_TID + 1);
    threads[1] =
        waiting_for(&bank->ledger_lock, in_program(&core_seeds_bank.ledger_lock), FIRST_TID + 2);
    threads[1].fs_base = block;
    threads[2] = waiting_for(&dumped->account.lock, FAKE_DATA, FIRST_TID + 1);
    if (scene == SCENE_BARRIER) {
        memcpy(bank->barrier, (uint32_t[]){1, 0, 3, 0}, sizeof bank->barrier);
        threads[2] = waiting_in("pthread_barrier_wait", in_program(&core_seeds_bank.barrier[1]),
                                FUTEX_WAIT_PRIVATE, 0);
    } else if (scene == SCENE_IN_VDSO) {
        threads[2] = (MachineState){.orig_rax = UINT64_MAX, .rip = VDSO + 0xa00};
    }
    for (size_t i = 0; i < THREADS; i++) {
        threads[i].rsp = in_program(core_seeds_bank.stacks[i]);
        threads[i].rbp = in_program(&core_seeds_bank.stacks[i][8]);
        bank->stacks[i][0] = in_program(__builtin_return_address(0));
    }
}

static void append(GByteArray *to, const void *bytes, size_t size)
{
    g_byte_array_append(to, bytes, (guint)size);
}

static void add_note(GByteArray *notes, uint32_t type, const void *body, size_t size)
{
    append(notes, &(Elf64_Nhdr){sizeof "CORE", (uint32_t)size, type}, sizeof(Elf64_Nhdr));
    append(notes, "CORE\0\0\0", 8);
    append(notes, body, size);
    append(notes, "\0\0\0", -size % 4);
}

static void add_files(GByteArray *notes)
{
    g_autoptr(GArray) mappings = g_array_new(false, false, sizeof(Mapping));
    own_file_mappings(&core_seeds_bank, PROGRAM, mappings);
    own_file_mappings(own_libc_function("getpid"), FAKE_LIBC, mappings);
    g_autoptr(GByteArray) body = g_byte_array_new();
    append(body, (uint64_t[]){mappings->len, PAGE_BYTES}, 2 * sizeof(uint64_t));
    EACH (const Mapping, mapping, mappings) {
        const uint64_t range[] = {address_value(mapping->start), address_value(mapping->end),
                                  mapping->offset / PAGE_BYTES};
        append(body, range, sizeof range);
    }
    EACH (const Mapping, mapping, mappings)
        append(body, mapping->path, strlen(mapping->path) + 1);
    add_note(notes, NT_FILE, body->data, body->len);
}

static GByteArray *make_notes(const Dumped *dumped)
{
    GByteArray *notes = g_byte_array_new();
    const struct elf_prpsinfo process = {
        .pr_pid = FIRST_TID, .pr_fname = "bank", .pr_psargs = "./bank --fast"};
    const uint64_t auxv[] = {
        AT_ENTRY,  in_program(core_seeds_add), AT_BASE, FAKE_LIBC, AT_SYSINFO_EHDR, VDSO,
        AT_RANDOM, FAKE_DATA + PAGE_BYTES};
    add_note(notes, NT_PRPSINFO, &process, sizeof process);
    add_note(notes, NT_AUXV, auxv, sizeof auxv);
    for (int i = 0; i < THREADS; i++) {
        struct elf_prstatus status = {.pr_pid = FIRST_TID + i};
        memcpy(status.pr_reg, &dumped->threads[i], sizeof status.pr_reg);
        add_note(notes, NT_PRSTATUS, &status, sizeof status);
    }
    add_files(notes);
    return notes;
}

/* The one module that is read from the core itself. */
static size_t copy_vdso(uint8_t *to, size_t size)
{
    const uintptr_t vdso = getauxval(AT_SYSINFO_EHDR);
    if (!vdso)
        return 0;
    memcpy(to, (const void *)vdso, size);
    return size;
}

static GBytes *make_core(TreeSample scene)
{
    Dumped dumped = {0};
    arrange(&dumped, scene);
    g_autoptr(GByteArray) notes = make_notes(&dumped);
    uint8_t vdso[PAGE_BYTES];
    const struct {
        uint32_t type, flags;
        uint64_t address;
        const void *bytes;
        size_t size;
    } parts[] = {
        {PT_NOTE, 0, 0, notes->data, notes->len},
        {PT_LOAD, PF_R | PF_W, FAKE_DATA, &dumped.account, sizeof dumped.account},
        {PT_LOAD, PF_R | PF_W, in_program(&core_seeds_bank), &dumped.bank, sizeof dumped.bank},
        {PT_LOAD, PF_R | PF_X, VDSO, vdso,
         scene == SCENE_IN_VDSO ? copy_vdso(vdso, sizeof vdso) : 0},
    };
    const Elf64_Ehdr header = {
        .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
        .e_type = ET_CORE,
        .e_machine = EM_X86_64,
        .e_version = EV_CURRENT,
        .e_phoff = sizeof header,
        .e_phentsize = sizeof(Elf64_Phdr),
        .e_phnum = G_N_ELEMENTS(parts)};
    GByteArray *core = g_byte_array_new();
    append(core, &header, sizeof header);
    uint64_t position = sizeof header + header.e_phnum * sizeof(Elf64_Phdr);
    for (size_t i = 0; i < header.e_phnum; position += parts[i++].size) {
        const Elf64_Phdr segment = {.p_type = parts[i].type,
                                    .p_flags = parts[i].flags,
                                    .p_offset = position,
                                    .p_vaddr = parts[i].address,
                                    .p_filesz = parts[i].size,
                                    .p_memsz = parts[i].size};
        append(core, &segment, sizeof segment);
    }
    for (size_t i = 0; i < header.e_phnum; i++)
        append(core, parts[i].bytes, parts[i].size);
    return g_byte_array_free_to_bytes(core);
}

void core_seeds_add(GPtrArray *seeds)
{
    for (TreeSample scene = 0; scene < SCENES; scene++)
        g_ptr_array_add(seeds, make_core(scene));
}
