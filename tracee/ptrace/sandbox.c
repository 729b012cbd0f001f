#include "tracee/ptrace/sandbox.h"

#include "arch/abi.h"
#include "base/each.h"
#include "tracee/live.h"
#include "tracee/ptrace/stops.h"

#include <linux/audit.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    CHUNK = MAX(4 * PAGE_BYTES, LARGEST_PAGE_BYTES),
    MOST_CHUNKS = (32 << 20) / CHUNK,
    OWN_AREA = 256 << 20, /* our code, then what sandbox_allocate() hands out */
    CPU_PER_RUN_NS = 30000000,
    CHECK_EVERY_US = 5000,
    STOP_WITHIN_US = 2 * G_USEC_PER_SEC,
    FILTER_LENGTH = 8,
    SET_SIGNING_KEYS = 60, /* PR_PAC_SET_ENABLED_KEYS, which headers before Linux 5.13 lack */
    POINTER_KEYS = 15,
};

/* The helper's first page. */
typedef struct {
    uint8_t syscall[SYSCALL_STUB_SIZE], idle[SYSCALL_STUB_SIZE];
    struct __user_cap_header_struct capability_header;
    struct __user_cap_data_struct no_capabilities[_LINUX_CAPABILITY_U32S_3];
    struct sock_fprog program;
    struct sock_filter filter[FILTER_LENGTH];
} OwnPage;

typedef struct {
    bool is_writable;
    uint8_t bytes[CHUNK];
} Chunk;

struct Sandbox {
    Target *source, *copy;
    const char *blank_path;
    pid_t pid;
    bool is_lost;
    MachineState blank; /* the helper's registers as it started */
    Address stub, own_area;
    uint64_t allocated, cpu_limit_ns;
    GHashTable *chunks; /* the Address of each -> the Chunk as it was copied */
};

/* It stops before the first instruction of the program, which is only there to be unmapped. */
static int become_helper(void *unused G_GNUC_UNUSED)
{
    sigset_t trap;
    sigemptyset(&trap);
    sigaddset(&trap, SIGTRAP);
    sigprocmask(SIG_UNBLOCK, &trap, NULL);
    closefrom(0);
    if (trace_request(PTRACE_TRACEME, 0, 0) == 0)
        execle("/proc/self/exe", "dlwatch", "--version", NULL, (char *[]){NULL});
    _exit(1);
}

/* Time on a CPU is what counts, so that a busy machine changes no result. */
static bool advance(Sandbox *sandbox, int request, uint64_t cpu_limit_ns, Stop *stop)
{
    const int64_t deadline = g_get_monotonic_time() + STOP_WITHIN_US;
    if (sandbox->is_lost || trace_request(request, sandbox->pid, 0) != 0)
        return false;
    bool is_halted = false;
    while (!stops_await(sandbox->pid, g_get_monotonic_time() + CHECK_EVERY_US, stop)) {
        const uint64_t used = proc_cpu_time(sandbox->pid);
        sandbox->is_lost = !used || g_get_monotonic_time() > deadline;
        if (sandbox->is_lost)
            return false;
        if (used > cpu_limit_ns && !is_halted)
            is_halted = kill(sandbox->pid, SIGTRAP) == 0;
    }
    return true;
}

/* A call of our own, which does execute. The result is negative if it fails. */
static int64_t call(Sandbox *sandbox, int number, const uint64_t arguments[SYSCALL_ARGUMENTS])
{
    MachineState machine = sandbox->blank;
    Stop stop;
    machine_set_pc(&machine, sandbox->stub);
    machine_prepare_syscall(&machine, number, arguments);
    const bool is_done =
        machine_write(sandbox->pid, &machine) && advance(sandbox, PTRACE_CONT, UINT64_MAX, &stop) &&
        machine_read(sandbox->pid, &machine) && machine_pc(&machine) != sandbox->stub &&
        machine_syscall_number(&machine) < 0;
    return is_done ? machine_result(&machine) : -1;
}

#define CALL(sandbox, number, ...)                                                                 \
    call(sandbox, number, (const uint64_t[SYSCALL_ARGUMENTS]){__VA_ARGS__})

static bool map_at(Sandbox *sandbox, Address start, size_t size, unsigned protection)
{
    return CALL(sandbox, SYS_mmap, address_value(start), size, protection,
                MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED,
                (uint64_t)-1) == (int64_t)address_value(start);
}

/* Far from where the kernel puts the helper's own program and stack. */
static Address find_own_area(Target *source)
{
    uint64_t start = abi_user_address_end() / 16 / OWN_AREA * OWN_AREA;
    EACH (const Mapping, mapping, target_mappings(source))
        if (address_value(mapping->start) < start + OWN_AREA && address_value(mapping->end) > start)
            start = (address_value(mapping->end) / OWN_AREA + 1) * OWN_AREA;
    return start < abi_user_address_end() / 2 ? address_of(start) : NULL;
}

/* The tracer already keeps calls from executing. The filter also stops those through the vsyscall
 * page, and allows only the mmap of our own stub. */
static OwnPage own_page_at(uint64_t start)
{
    const size_t pc = offsetof(struct seccomp_data, instruction_pointer);
    OwnPage page = {.capability_header.version = _LINUX_CAPABILITY_VERSION_3,
                    .program = {FILTER_LENGTH, (void *)(start + offsetof(OwnPage, filter))},
                    .filter = {
                        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, arch)),
                        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, NATIVE_AUDIT_ARCH, 0, 5),
                        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
                        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_mmap, 0, 3),
                        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, (uint32_t)(pc + sizeof(uint32_t))),
                        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, (uint32_t)(start >> 32), 0, 1),
                        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
                        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRAP),
                    }};
    memcpy(page.syscall, trapping_syscall_stub, sizeof page.syscall);
    memcpy(page.idle, return_zero_stub, sizeof page.idle);
    return page;
}

static bool empty_helper(Sandbox *sandbox)
{
    const uint64_t start = address_value(sandbox->own_area), end = start + CHUNK;
    const OwnPage page = own_page_at(start);
    sandbox->stub = machine_pc(&sandbox->blank);
    if (!live_write(sandbox->copy, sandbox->stub, page.syscall, sizeof page.syscall) ||
        !map_at(sandbox, sandbox->own_area, PAGE_BYTES, PROT_READ | PROT_EXEC) ||
        !live_write(sandbox->copy, sandbox->own_area, &page, sizeof page))
        return false;
    sandbox->stub = sandbox->own_area;
    /* The target's return addresses may be signed with keys that the helper does not have. */
    CALL(sandbox, SYS_prctl, SET_SIGNING_KEYS, POINTER_KEYS, 0);
    return CALL(sandbox, SYS_munmap, 0, start) == 0 &&
           CALL(sandbox, SYS_munmap, end, abi_user_address_end() - end) == 0 &&
           CALL(sandbox, SYS_capset, start + offsetof(OwnPage, capability_header),
                start + offsetof(OwnPage, no_capabilities)) == 0 &&
           CALL(sandbox, SYS_prctl, PR_SET_NO_NEW_PRIVS, 1) == 0 &&
           CALL(sandbox, SYS_prctl, PR_SET_SECCOMP, SECCOMP_MODE_FILTER,
                start + offsetof(OwnPage, program)) == 0;
}

Sandbox *sandbox_new(Target *source, const char *blank_path)
{
    static _Alignas(16) uint8_t stack[64 << 10];
    const Address own_area = find_own_area(source);
    const pid_t pid = own_area ? clone(become_helper, stack + sizeof stack,
                                       CLONE_VM | CLONE_VFORK | SIGCHLD, NULL)
                               : -1;
    if (pid < 0)
        return NULL;
    Sandbox *sandbox = g_new(Sandbox, 1);
    *sandbox = (Sandbox){
        source, live_target_new(pid), blank_path,
        pid,    .own_area = own_area, .chunks = g_hash_table_new_full(NULL, NULL, NULL, g_free)};
    Stop stop;
    if (stops_await(pid, g_get_monotonic_time() + STOP_WITHIN_US, &stop) &&
        trace_request(PTRACE_SETOPTIONS, pid, PTRACE_O_EXITKILL | PTRACE_O_TRACESYSGOOD) == 0 &&
        machine_read(pid, &sandbox->blank) && empty_helper(sandbox))
        return sandbox;
    sandbox_free(sandbox);
    return NULL;
}

void sandbox_free(Sandbox *sandbox)
{
    siginfo_t info;
    /* Once it has been reaped, its pid is no longer ours. */
    if (waitid(P_PID, (id_t)sandbox->pid, &info, WEXITED | WNOHANG | WNOWAIT) == 0) {
        kill(sandbox->pid, SIGKILL);
        for (int status; waitpid(sandbox->pid, &status, 0) > 0 && WIFSTOPPED(status);)
            continue;
    }
    target_free(sandbox->copy);
    g_hash_table_unref(sandbox->chunks);
    g_free(sandbox);
}

/* A page that cannot be read, such as the kernel's clock data, stays zero. */
static void read_chunk(const Sandbox *sandbox, Address start, Chunk *chunk)
{
    for (size_t offset = 0; offset < CHUNK; offset += PAGE_BYTES) {
        const Address page = address_add(start, (int64_t)offset);
        const Mapping *mapping = target_mapping_at(sandbox->source, page);
        chunk->is_writable |= !mapping || !mapping->executable;
        if (mapping && mapping->readable && g_strcmp0(mapping->path, sandbox->blank_path) != 0)
            target_read(sandbox->source, page, chunk->bytes + offset, PAGE_BYTES);
    }
}

static Address chunk_at(Address address)
{
    return address_of(address_value(address) / CHUNK * CHUNK);
}

/* Fails if the address has been copied already, or cannot be. */
static bool bring_in(Sandbox *sandbox, Address address)
{
    const Address start = chunk_at(address);
    const bool is_own =
        address_within(address, address_add(sandbox->own_area, CHUNK), OWN_AREA - CHUNK);
    if (g_hash_table_contains(sandbox->chunks, start) ||
        g_hash_table_size(sandbox->chunks) >= MOST_CHUNKS ||
        !(is_own || target_mapping_at(sandbox->source, address)) || start == sandbox->own_area ||
        !map_at(sandbox, start, CHUNK, PROT_READ | PROT_WRITE | PROT_EXEC))
        return false;
    Chunk *chunk = g_new0(Chunk, 1);
    read_chunk(sandbox, start, chunk);
    g_hash_table_insert(sandbox->chunks, (gpointer)start, chunk);
    return live_write(sandbox->copy, start, chunk->bytes, CHUNK);
}

void sandbox_reset(Sandbox *sandbox)
{
    GHashTableIter each;
    g_hash_table_iter_init(&each, sandbox->chunks);
    for (gpointer start, chunk; g_hash_table_iter_next(&each, &start, &chunk);)
        if (((const Chunk *)chunk)->is_writable)
            live_write(sandbox->copy, start, ((const Chunk *)chunk)->bytes, CHUNK);
    sandbox->allocated = CHUNK;
    sandbox->cpu_limit_ns = proc_cpu_time(sandbox->pid) + CPU_PER_RUN_NS;
}

/* The call is skipped, and the signal stops the helper before it runs on. */
static bool complete_registers(Sandbox *sandbox, MachineState *machine)
{
    MachineState later;
    Stop stop;
    if (!syscall_stop_hides_register)
        return true;
    if (kill(sandbox->pid, SIGTRAP) != 0 || !advance(sandbox, PTRACE_SYSEMU, UINT64_MAX, &stop) ||
        !machine_read(sandbox->pid, &later))
        return false;
    machine_take_hidden(machine, &later);
    return true;
}

bool sandbox_run_to_call(Sandbox *sandbox, MachineState *machine)
{
    for (Stop stop; proc_cpu_time(sandbox->pid) <= sandbox->cpu_limit_ns;) {
        siginfo_t info;
        if (!machine_write(sandbox->pid, machine) ||
            !advance(sandbox, PTRACE_SYSEMU, sandbox->cpu_limit_ns, &stop) ||
            !machine_read(sandbox->pid, machine))
            break;
        if (stop.kind == STOP_SYSCALL)
            return machine_is_native(machine) && complete_registers(sandbox, machine);
        const Address unsigned_pc = address_of(code_address(address_value(machine_pc(machine))));
        if (unsigned_pc != machine_pc(machine))
            machine_set_pc(machine, unsigned_pc);
        else if (stop.signo != SIGSEGV || !trace_signal_info(sandbox->pid, &info) ||
                 !bring_in(sandbox, (Address)info.si_addr))
            break;
    }
    return false;
}

static bool bring_in_all(Sandbox *sandbox, Address start, size_t size)
{
    const Address ends[] = {start, address_add(start, (int64_t)size - 1)};
    for (size_t i = 0; i < G_N_ELEMENTS(ends); i++)
        if (!g_hash_table_contains(sandbox->chunks, chunk_at(ends[i])) &&
            !bring_in(sandbox, ends[i]))
            return false;
    return true;
}

bool sandbox_read(Sandbox *sandbox, Address from, void *to, size_t size)
{
    return bring_in_all(sandbox, from, size) && target_read(sandbox->copy, from, to, size);
}

bool sandbox_write(Sandbox *sandbox, Address to, const void *from, size_t size)
{
    return bring_in_all(sandbox, to, size) && live_write(sandbox->copy, to, from, size);
}

Address sandbox_allocate(Sandbox *sandbox, uint64_t size)
{
    const uint64_t start = sandbox->allocated;
    if (size > OWN_AREA - start)
        return NULL;
    sandbox->allocated += (size + CHUNK - 1) / CHUNK * CHUNK;
    return address_add(sandbox->own_area, (int64_t)start);
}

Address sandbox_idle_function(const Sandbox *sandbox)
{
    return address_add(sandbox->own_area, offsetof(OwnPage, idle));
}
