#include "breakpoints/patch/safe_point.h"

#include "base/each.h"
#include "breakpoints/inject/image.h"
#include "tracee/live.h"
#include "tracee/ptrace/pause.h"
#include "tracee/ptrace/restart.h"

enum { WATCH_US = 2000, RUNNER_SAMPLES = 20, STACK_SEARCHED = 32 << 10 };

/* A thread is left asleep if a stop would cost it something, unless it wakes so often that it
 * could not be relied on to stay asleep. One that is streaming is left between its naps. */
static bool may_sleep_on(pid_t tid, uint64_t switches_before, ProcCall *call)
{
    ProcStatus status;
    *call = proc_call(tid);
    for (int sample = 0; sample < RUNNER_SAMPLES && call->state == CALL_RUNNING; sample++)
        *call = proc_call(tid);
    const StopCost cost = restart_cost(call);
    return call->state == CALL_BLOCKED && cost != COST_NONE && proc_status(tid, &status) &&
           g_ascii_toupper(status.state) != 'T' &&
           (cost == COST_HARM || status.switches <= switches_before + 1);
}

static void pause_more(SafePoint *point, const GArray *tids)
{
    g_autoptr(GArray) paused = pause_threads(tids);
    g_array_append_vals(point->paused, paused->data, paused->len);
}

/* A thread may have started another before it was paused. */
static void pause_newcomers(SafePoint *point, const GArray *listed)
{
    enum { MOST_ROUNDS = 100 };
    g_autoptr(GHashTable) known = g_hash_table_new(NULL, NULL);
    EACH (const int, tid, listed)
        g_hash_table_add(known, GINT_TO_POINTER(*tid));
    for (int round = 0; round < MOST_ROUNDS; round++) {
        g_autoptr(GArray) tids = proc_numbers("%d/task", point->target->pid);
        g_autoptr(GArray) newcomers = g_array_new(false, false, sizeof(pid_t));
        EACH (const int, tid, tids)
            g_array_append_vals(newcomers, tid, g_hash_table_add(known, GINT_TO_POINTER(*tid)));
        if (newcomers->len == 0)
            return;
        pause_more(point, newcomers);
    }
}

SafePoint safe_point_begin(Target *target)
{
    SafePoint point = {target, g_array_new(false, false, sizeof(Paused)),
                       g_array_new(false, false, sizeof(pid_t))};
    g_autoptr(GArray) tids = proc_numbers("%d/task", target->pid);
    g_autoptr(GArray) awake = g_array_new(false, false, sizeof(pid_t));
    g_autofree ProcStatus *before = g_new(ProcStatus, tids->len);
    EACH (const int, tid, tids)
        proc_status(*tid, &before[tid_index]);
    g_usleep(WATCH_US);
    EACH (const int, tid, tids) {
        ProcCall call;
        if (before[tid_index].has_memory)
            g_array_append_val(
                may_sleep_on(*tid, before[tid_index].switches, &call) ? point.sleepers : awake,
                *tid);
    }
    pause_more(&point, awake);
    pause_newcomers(&point, tids);
    return point;
}

void safe_point_end(SafePoint *point)
{
    pause_end(point->paused);
    g_array_unref(point->sleepers);
}

/* The call of every thread, paused or not, for its stack pointer and pc. */
static GArray *whereabouts(const SafePoint *point)
{
    GArray *calls = g_array_new(false, false, sizeof(ProcCall));
    g_autoptr(GArray) tids = proc_numbers("%d/task", point->target->pid);
    EACH (const int, tid, tids) {
        const ProcCall call = proc_call(*tid);
        g_array_append_val(calls, call);
    }
    return calls;
}

static GArray *read_stack(Target *target, Address sp)
{
    GArray *words = g_array_sized_new(false, false, sizeof(uint64_t), STACK_SEARCHED / 8);
    const Mapping *mapping = target_mapping_at(target, sp);
    const size_t size = mapping ? address_value(mapping->end) - address_value(sp) : STACK_SEARCHED;
    const size_t got = target_read_some(target, sp, words->data, MIN(size, STACK_SEARCHED));
    return g_array_set_size(words, (guint)(got / 8));
}

static bool is_interrupted_pc(const GArray *words, guint index)
{
    return stack_word_is_interrupted_pc(&g_array_index(words, uint64_t, index), words->len - index);
}

static Address moved_pc(const SiteMap *map, Address pc)
{
    EACH (const Site, site, map->sites) {
        MovedCode moved;
        if (!site->image || pc == site->function.address ||
            !address_within(pc, site->function.address, site->jump_span) ||
            !code_move(&site->function, site->jump_span, site->moved, &moved))
            continue;
        for (size_t i = 0; i < moved.count; i++)
            if (pc == address_add(site->function.address, moved.offsets[i].from))
                return address_add(site->moved, moved.offsets[i].to);
    }
    return NULL;
}

static void move_out(const Paused *thread, const SiteMap *map)
{
    MachineState machine;
    if (!machine_read(thread->tid, &machine))
        return;
    /* One byte past an int3, a thread is waiting for us to send it on. */
    const Site *trap = site_map_find(map, address_add(machine_pc(&machine), -TRAP_SIZE));
    machine_set_pc(&machine, moved_pc(map, machine_pc(&machine)));
    if (machine_pc(&machine) && !(trap && trap->patch == PATCH_TRAP))
        machine_write(thread->tid, &machine);
}

void safe_point_move_threads(SafePoint *point, const SiteMap *map)
{
    EACH (const Paused, thread, point->paused)
        move_out(thread, map);
    g_autoptr(GArray) calls = whereabouts(point);
    EACH (const ProcCall, call, calls) {
        g_autoptr(GArray) words = read_stack(point->target, call->sp);
        EACH (const uint64_t, word, words) {
            const Address pc =
                is_interrupted_pc(words, word_index) ? moved_pc(map, address_of(*word)) : NULL;
            if (pc)
                live_write(point->target, address_add(call->sp, word_index * 8LL), &pc,
                           sizeof(Address));
        }
    }
}

void safe_point_catch_wakers(SafePoint *point, const SiteMap *map)
{
    for (bool caught = true; caught;) {
        g_autoptr(GArray) awake = g_array_new(false, false, sizeof(pid_t));
        for (guint i = point->sleepers->len; i-- > 0;) {
            const pid_t tid = g_array_index(point->sleepers, pid_t, i);
            ProcCall call;
            if (proc_call(tid).state == CALL_BLOCKED || may_sleep_on(tid, UINT64_MAX - 1, &call))
                continue;
            g_array_append_val(awake, tid);
            g_array_remove_index_fast(point->sleepers, i);
        }
        const guint known = point->paused->len;
        pause_more(point, awake);
        for (guint i = known; i < point->paused->len; i++)
            move_out(&g_array_index(point->paused, Paused, i), map);
        caught = awake->len > 0;
    }
}

static bool in_images(const GArray *images, uint64_t pc)
{
    EACH (const Address, image, images)
        if (address_within(address_of(pc), image_slot(*image, 0),
                           image_size() - offsetof(ImageHead, slots)))
            return true;
    return false;
}

bool safe_point_in_images(const SafePoint *point, const GArray *images)
{
    g_autoptr(GArray) calls = whereabouts(point);
    EACH (const ProcCall, call, calls) {
        if (call->state == CALL_RUNNING || in_images(images, address_value(call->pc)))
            return true;
        g_autoptr(GArray) words = read_stack(point->target, call->sp);
        EACH (const uint64_t, word, words)
            if (is_interrupted_pc(words, word_index) && in_images(images, *word))
                return true;
    }
    return false;
}
