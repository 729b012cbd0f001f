#include "breakpoints/inject/inject.h"

#include "arch/patch_code.h"
#include "base/each.h"
#include "breakpoints/probes.h"
#include "breakpoints/recorder/image_layout.h"
#include "tracee/ptrace/exec_script.h"
#include "tracee/ptrace/pause.h"
#include "tracee/ptrace/restart.h"

#include <fcntl.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { LOWEST_ADDRESS = 1 << 16 };
/* The part of an image that a fork gets zeroed. */
enum {
    WIPED_FROM = offsetof(ImageHead, roots.rule_table),
    WIPED_SIZE = offsetof(ImageHead, roots.bare_locks) - WIPED_FROM
};

typedef struct {
    Remote remote;
    GArray *paused;
    bool begun;
} BorrowedThread;

Extent inject_spare_code(const Module *module)
{
    const Extent slack = module_code_slack(module);
    const uint64_t kept = MIN(slack.size, SYSCALL_STUB_SIZE);
    return (Extent){slack.offset + kept, slack.size - kept};
}

static Address stub_in(Layout *layout, Address inside)
{
    Module *module = layout_locate(layout, inside).module;
    if (!module || module_code_slack(module).size < SYSCALL_STUB_SIZE)
        return NULL;
    return layout_address(layout, (Place){module, module_code_slack(module).offset});
}

/* The loader comes first: it is the same file in every process, so it has been read already. */
static Address find_stub(Layout *layout)
{
    Address stub = stub_in(layout, address_of(target_auxv(layout_target(layout), AT_BASE)));
    EACH (const LoadedFile, file, layout_files(layout))
        if (!stub)
            stub = stub_in(layout, file->start);
    return stub;
}

static pid_t least_disturbed_thread(pid_t pid)
{
    g_autoptr(GArray) tids = proc_numbers("%d/task", pid);
    pid_t chosen = 0;
    StopCost least = COST_HARM;
    for (guint i = 0; i < tids->len && least != COST_NONE; i++) {
        const ProcCall call = proc_call(g_array_index(tids, int, i));
        if (restart_cost(&call) < least) {
            least = restart_cost(&call);
            chosen = g_array_index(tids, int, i);
        }
    }
    return chosen;
}

static bool borrow_thread(BorrowedThread *borrowed, const Injector *injector)
{
    Target *target = layout_target(injector->layout);
    Stop *stop = injector->stop;
    *borrowed = (BorrowedThread){0};
    if (!stop) {
        borrowed->paused = pause_thread(least_disturbed_thread(target->pid));
        Paused *thread = &g_array_index(borrowed->paused, Paused, 0);
        /* Any other stop has a meaning that the event loop has yet to see. */
        if (!pause_can_lend(thread))
            return false;
        stop = &thread->stop;
    }
    borrowed->begun = remote_begin(&borrowed->remote, target, stop, injector->trace_options,
                                   find_stub(injector->layout));
    return borrowed->begun;
}

static void return_thread(BorrowedThread *borrowed)
{
    if (borrowed->begun)
        remote_end(&borrowed->remote);
    if (borrowed->paused)
        pause_end(borrowed->paused);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(BorrowedThread, return_thread)

static Address as_address(int64_t result)
{
    return result < 0 ? NULL : address_of((uint64_t)result);
}

/* Just under the run of mappings that holds `near`: the heap and the stack grow elsewhere. Behind
 * many thread stacks that is out of reach, and the first gap above will do. */
static uint64_t free_space_near(Target *target, Address near, size_t size)
{
    uint64_t space = 0, previous_end = LOWEST_ADDRESS;
    EACH (const Mapping, mapping, target_mappings(target)) {
        const bool fits = address_value(mapping->start) >= previous_end + size;
        if (fits && mapping->start <= near)
            space = address_value(mapping->start) - size;
        else if (fits && !code_can_reach(address_of(space), near))
            return previous_end;
        previous_end = address_value(mapping->end);
    }
    return space;
}

/* Lets the libraries load where they would natively. With a view between them and the loader, two
 * threads contending for SQLite ran 1.35 times as long. Sanitizers allow only nearby addresses. */
static uint64_t out_of_the_way(Target *target)
{
    const uint64_t distance = 1ULL << 30, vdso = target_auxv(target, AT_SYSINFO_EHDR);
    return vdso > distance ? vdso - distance : 0;
}

Address inject_code(const Injector *injector, Address near, size_t size, bool with_roots)
{
    g_auto(BorrowedThread) borrowed;
    if (!borrow_thread(&borrowed, injector))
        return NULL;
    Remote *remote = &borrowed.remote;
    const size_t left_out = with_roots ? 0 : sizeof(Roots);
    const uint64_t hint = free_space_near(layout_target(injector->layout), near, size - left_out);
    const uint64_t start = address_value(
        as_address(REMOTE_CALL(remote, SYS_mmap, hint, size - left_out, PROT_READ | PROT_EXEC,
                               MAP_PRIVATE | MAP_ANONYMOUS, (uint64_t)-1)));
    if (!start)
        return NULL;
    if (code_can_reach(address_of(start), near) &&
        (!with_roots ||
         (REMOTE_CALL(remote, SYS_mprotect, start, sizeof(Roots), PROT_READ | PROT_WRITE) == 0 &&
          REMOTE_CALL(remote, SYS_madvise, start + WIPED_FROM, WIPED_SIZE, MADV_WIPEONFORK) == 0)))
        return address_of(start - left_out);
    REMOTE_CALL(remote, SYS_munmap, start, size - left_out);
    return NULL;
}

/* The target makes the file and we open it, which works across users and namespaces. */
Address inject_arena(const Injector *injector, Arena *arena, Address name, size_t size)
{
    g_auto(BorrowedThread) borrowed;
    if (!borrow_thread(&borrowed, injector))
        return NULL;
    Remote *remote = &borrowed.remote;
    const int64_t theirs =
        REMOTE_CALL(remote, SYS_memfd_create, address_value(name), MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (theirs < 0)
        return NULL;
    g_autofree char *path = g_strdup_printf("/proc/%d/fd/%d", remote->stop->tid, (int)theirs);
    const int ours = open(path, O_RDWR | O_CLOEXEC);
    Address view = NULL;
    if (ours >= 0)
        view = as_address(REMOTE_CALL(remote, SYS_mmap, out_of_the_way(remote->target), size,
                                      PROT_READ | PROT_WRITE, MAP_SHARED, (uint64_t)theirs));
    arena->is_flocked = REMOTE_CALL(remote, SYS_flock, (uint64_t)theirs, LOCK_SH | LOCK_NB) == 0;
    REMOTE_CALL(remote, SYS_close, (uint64_t)theirs);
    if (!view && ours >= 0)
        close(ours);
    if (!view || arena_share(arena, ours))
        return view;
    REMOTE_CALL(remote, SYS_munmap, address_value(view), size);
    return NULL;
}

/* In another root or pid namespace, the path leads elsewhere or nowhere. */
static bool target_finds(pid_t pid, const char *path, int fd)
{
    g_autofree char *from_its_root = g_strdup_printf("/proc/%d/root%s", pid, path);
    struct stat theirs, ours;
    return stat(from_its_root, &theirs) == 0 && fstat(fd, &ours) == 0 &&
           theirs.st_dev == ours.st_dev && theirs.st_ino == ours.st_ino;
}

ExecMappings inject_at_exec(const Injector *injector, const ProcStatus *status, Address near,
                            size_t code_size)
{
    enum { CODE, ROOTS, WIPE, OPEN, FLOCK, VIEW, CLOSE, CALLS };
    Target *target = layout_target(injector->layout);
    Arena *arena = remote_status_is_filtered(target->pid, status) ? NULL : arena_new_shared();
    if (!arena)
        return (ExecMappings){0};
    g_autofree char *path = g_strdup_printf("/proc/%d/fd/%d", getpid(), arena->memfd);
    ExecMappings mapped = {0};
    ScriptCall calls[SCRIPT_CALLS] = {
        [CODE] = {SYS_mmap,
                  .arguments = {free_space_near(target, near, code_size), code_size,
                                PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, (uint64_t)-1}},
        [ROOTS] = {SYS_mprotect,
                   {0, sizeof(Roots), PROT_READ | PROT_WRITE},
                   .plus = {&calls[CODE]}},
        [WIPE] = {SYS_madvise, {WIPED_FROM, WIPED_SIZE, MADV_WIPEONFORK}, .plus = {&calls[CODE]}},
        [OPEN] = {SYS_openat, {(uint64_t)AT_FDCWD, 0, O_RDWR | O_CLOEXEC}, .text = path},
        [FLOCK] = {SYS_flock, {0, LOCK_SH | LOCK_NB}, .plus = {&calls[OPEN]}},
        [VIEW] = {SYS_mmap,
                  {out_of_the_way(target), FIRST_VIEW, PROT_READ | PROT_WRITE, MAP_SHARED},
                  .plus = {[4] = &calls[OPEN]}},
        [CLOSE] = {SYS_close, .plus = {&calls[OPEN]}},
    };
    const bool may_map = target_finds(target->pid, path, arena->memfd);
    if (may_map &&
        script_run(target, injector->stop, status, find_stub(injector->layout), calls, CALLS)) {
        mapped.code = calls[ROOTS].result == 0 && calls[WIPE].result == 0
                          ? as_address(calls[CODE].result)
                          : NULL;
        mapped.view = mapped.code ? as_address(calls[VIEW].result) : NULL;
    }
    arena->is_flocked =
        !may_map || calls[OPEN].result < 0 || (mapped.view && calls[FLOCK].result == 0);
    mapped.arena = mapped.view ? arena : NULL;
    if (!mapped.view)
        arena_free(arena);
    return mapped;
}

void inject_remove_arenas(const Injector *injector)
{
    g_auto(BorrowedThread) borrowed = {0};
    g_autoptr(GArray) mappings =
        g_array_copy((GArray *)target_mappings(layout_target(injector->layout)));
    EACH (const Mapping, mapping, mappings)
        if (mapping->shared && strcmp(mapping->path, PROBES_ARENA_PATH) == 0 &&
            (borrowed.begun || (!borrowed.paused && borrow_thread(&borrowed, injector))))
            REMOTE_CALL(&borrowed.remote, SYS_munmap, address_value(mapping->start),
                        address_value(mapping->end) - address_value(mapping->start));
}
