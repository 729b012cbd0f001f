#include "breakpoints/quiet.h"

#include "base/each.h"
#include "breakpoints/image.h"
#include "tracee/live.h"
#include "tracee/pause.h"

#include <sys/syscall.h>
#include <sys/ucontext.h>

enum { WATCH_US = 2000, RUNNER_SAMPLES = 20, STACK_SEARCHED = 32 << 10 };

static bool is_writing(const ProcCall *call)
{
    return call->state == CALL_BLOCKED &&
           (call->number == SYS_write || call->number == SYS_writev || call->number == SYS_sendto ||
            call->number == SYS_sendmsg || call->number == SYS_splice ||
            call->number == SYS_sendfile);
}

/* A stop would cut a write short, so a thread that is streaming is left alone between its naps. */
static bool may_sleep_on(pid_t tid, uint64_t switches_before, ProcCall *call)
{
    ProcStatus status;
    *call = proc_call(tid);
    for (int sample = 0; sample < RUNNER_SAMPLES && call->state == CALL_RUNNING; sample++)
        *call = proc_call(tid);
    if (!proc_status(tid, &status) || !status.has_memory || is_writing(call))
        return true;
    return call->state == CALL_BLOCKED && status.switches == switches_before;
}

Quiet quiet_begin(Target *target)
{
    Quiet quiet = {target, NULL, g_array_new(false, false, sizeof(Address))};
    g_autoptr(GArray) tids = proc_numbers("%d/task", target->pid);
    g_autoptr(GArray) awake = g_array_new(false, false, sizeof(pid_t));
    g_autofree uint64_t *switches = g_new(uint64_t, tids->len);
    EACH (const int, tid, tids) {
        ProcStatus status;
        proc_status(*tid, &status);
        switches[tid_index] = status.switches;
    }
    g_usleep(WATCH_US);
    EACH (const int, tid, tids) {
        ProcCall call;
        if (may_sleep_on(*tid, switches[tid_index], &call))
            g_array_append_val(quiet.stacks, call.sp);
        else
            g_array_append_val(awake, *tid);
    }
    quiet.paused = pause_threads(awake);
    EACH (const Paused, thread, quiet.paused) {
        const Address sp = address_of(thread->machine.rsp);
        g_array_append_val(quiet.stacks, sp);
    }
    return quiet;
}

void quiet_end(Quiet *quiet)
{
    pause_end(quiet->paused);
    g_array_unref(quiet->stacks);
}

static GArray *read_stack(Target *target, Address sp)
{
    GArray *words = g_array_sized_new(false, false, sizeof(uint64_t), STACK_SEARCHED / 8);
    const Mapping *mapping = target_mapping_at(target, sp);
    const size_t size = mapping ? address_value(mapping->end) - address_value(sp) : STACK_SEARCHED;
    const size_t got = target_read_some(target, sp, words->data, MIN(size, STACK_SEARCHED));
    return g_array_set_size(words, (guint)(got / 8));
}

/* The kernel saves the flags and the code segment right after the pc. */
static bool is_interrupted_pc(const GArray *words, guint index)
{
    const guint segments = index + REG_CSGSFS - REG_RIP;
    return segments < words->len &&
           (uint16_t)g_array_index(words, uint64_t, segments) == USER_CODE_SEGMENT;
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

void quiet_evacuate(Quiet *quiet, const SiteMap *map)
{
    EACH (Paused, thread, quiet->paused) {
        const Address pc = moved_pc(map, address_of(thread->machine.rip));
        /* One byte past an int3, a thread is waiting for us to send it on. */
        const Site *trap = site_map_find(map, address_of(thread->machine.rip - TRAP_SIZE));
        thread->machine.rip = address_value(pc);
        if (pc && thread->state != PAUSE_FAILED && !(trap && trap->patch == PATCH_TRAP))
            trace_set_machine(thread->tid, &thread->machine);
    }
    EACH (const Address, sp, quiet->stacks) {
        g_autoptr(GArray) words = read_stack(quiet->target, *sp);
        EACH (const uint64_t, word, words) {
            const Address pc =
                is_interrupted_pc(words, word_index) ? moved_pc(map, address_of(*word)) : NULL;
            if (pc)
                live_write(quiet->target, address_add(*sp, word_index * 8LL), &pc, sizeof(Address));
        }
    }
}

static bool in_images(const GArray *images, uint64_t pc)
{
    EACH (const Address, image, images)
        if (address_within(address_of(pc), *image, image_size()))
            return true;
    return false;
}

bool quiet_in_images(const Quiet *quiet, const GArray *images)
{
    g_autoptr(GArray) tids = proc_numbers("%d/task", quiet->target->pid);
    EACH (const int, tid, tids)
        if (in_images(images, address_value(proc_call(*tid).pc)))
            return true;
    EACH (const Paused, thread, quiet->paused)
        if (thread->state == PAUSE_FAILED || in_images(images, thread->machine.rip))
            return true;
    EACH (const Address, sp, quiet->stacks) {
        g_autoptr(GArray) words = read_stack(quiet->target, *sp);
        EACH (const uint64_t, word, words)
            if (is_interrupted_pc(words, word_index) && in_images(images, *word))
                return true;
    }
    return false;
}
