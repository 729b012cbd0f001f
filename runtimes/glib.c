/* GLib's locks and waits. GMutex and GCond are futex words; GRWLock and GRecMutex point to pthread
 * locks. */
#include "runtimes/callers.h"
#include "runtimes/glib_types.h"
#include "runtimes/runtime.h"

#include <linux/futex.h>

enum { COND_COUNTER = 8 };

static const char LOCK[] = "g_mutex_lock", COND_WAIT[] = "g_cond_wait";

/* A condition wait passes through these. */
static const Hook hooks[] = {
    LOCK_HOOK(LOCK, &glib_mutex),
    TRY_HOOK("g_mutex_trylock", &glib_mutex),
    OBJECT_HOOK("g_mutex_unlock", UNLOCK, &glib_mutex),
    OBJECT_HOOK("g_mutex_init", INIT, &glib_mutex),
    OBJECT_HOOK("g_mutex_clear", DESTROY, &glib_mutex),
    OBJECT_HOOK("g_slice_free1", FREE_SLICE, NULL),
};

static bool is_linked_into(Module *program)
{
    return module_defines(program, LOCK);
}

static bool jumps_elsewhere(const Futex *futex, Place function, Extent extent,
                            const InstructionSummary *instruction)
{
    if (!flow_jumps(instruction->flow) || instruction->target - extent.offset < extent.size)
        return false;
    return !instruction->target ||
           !place_is_named(caller_resolve(futex, (Place){function.module, instruction->target}),
                           LOCK);
}

/* g_cond_wait() ends in a jump to g_mutex_lock(), and so may a wrapper of either. */
static bool is_outside_condition_wait(Futex *futex)
{
    int index = 1;
    while (caller_at(futex, index) && place_is_named(caller_at(futex, index)->place, LOCK))
        index++;
    const Place callee = caller_callee(futex, caller_at(futex, index));
    return caller_named(futex, COND_WAIT) < 0 && !place_is_named(callee, COND_WAIT) &&
           (place_is_named(callee, LOCK) || !caller_may_have(futex, callee, jumps_elsewhere));
}

static bool decode(Futex *futex, Wait *wait)
{
    const LiveFrame *frame =
        futex->command == FUTEX_WAIT && !futex->shared && futex->by_syscall_function
            ? caller_at(futex, 0)
            : NULL;
    if (!frame)
        return false;
    if (place_is_named(frame->place, COND_WAIT)) {
        wait->address = address_add(futex->word, -COND_COUNTER);
        return wait_set_type(wait, OBJECT_CONDVAR, "GCond");
    }
    /* The slow path has no exported name. GLib's only other waits are those of its bit locks. */
    if (futex->value != GMUTEX_CONTENDED || wait->timed || caller_named(futex, "bit_lock") >= 0 ||
        !(place_is_named(frame->place, LOCK) || place_is_in_file(frame->place, "libglib-2.0.so")))
        return false;
    wait_set_lock(wait, OBJECT_MUTEX, glib_mutex.name, glib_mutex.size);
    wait->anyone_may_unlock = true;
    wait->search.outside_condition_wait = is_outside_condition_wait(futex);
    return true;
}

static const char *wrapping_type(Futex *futex, ObjectKind kind)
{
    if (kind == OBJECT_RWLOCK && futex_called_from(futex, "g_rw_lock_"))
        return "GRWLock";
    return kind == OBJECT_MUTEX && futex_called_from(futex, "g_rec_mutex_lock") ? "GRecMutex"
                                                                                : NULL;
}

static const char *type_taken_by(const char *function)
{
    return g_str_has_prefix(function, "g_rw_lock_")     ? "GRWLock"
           : g_str_has_prefix(function, "g_rec_mutex_") ? "GRecMutex"
                                                        : NULL;
}

const Runtime glib_runtime = {
    .files = (const char *const[]){"libglib-2.0.so", NULL},
    .is_linked_into = is_linked_into,
    .hooks = hooks,
    .hook_count = G_N_ELEMENTS(hooks),
    .decode = decode,
    .wrapping_type = wrapping_type,
    .type_taken_by = type_taken_by,
};
