#include "hangs/declared_waits.h"

#include "base/each.h"

/* A hold whose unlock went unseen would make a passing call look like part of a cycle. */
enum { BELIEVED_AFTER_US = 500000 };

static ThreadProbes *probes_of(const ThreadSample *thread)
{
    const Thread *recorded = tree_thread(thread->process->subject->tree, thread->tid);
    return recorded ? recorded->probes : NULL;
}

/* A short function runs wholly where its patch has moved it, so its caller is found by a search. */
static bool returns_to(const GArray *frames, uint32_t low_half)
{
    EACH (const LiveFrame, frame, frames)
        if ((!frame->scanned || frame_index <= 1) &&
            (uint32_t)(address_value(frame->pc) + 1) == low_half)
            return true;
    return false;
}

void declared_wait_decode(ThreadSample *thread)
{
    Wait *wait = &thread->wait;
    DeclaredCall call;
    if ((wait->kind != OBJECT_NONE && !object_is_idle(wait->kind)) ||
        !(thread->frames || thread->call.state == CALL_BLOCKED) ||
        !probes_declared_call(probes_of(thread), &call))
        return;
    const Registers registers = proc_call_registers(&thread->call);
    g_autoptr(GArray) frames = thread->frames
                                   ? g_array_ref(thread->frames)
                                   : unwind(thread->process->layout, &registers, RECORDED_FRAMES);
    if (!returns_to(frames, call.returns_to)) {
        probes_note_declared_return(probes_of(thread));
        return;
    }
    *wait = (Wait){OBJECT_MUTEX,
                   .address = call.lock,
                   .timed = wait->timed || call.lasted_us < BELIEVED_AFTER_US,
                   .in_futex = wait->in_futex && !wait->timed,
                   .word_changed = wait->word_changed,
                   .is_declared = true,
                   .anyone_may_unlock = true};
}

bool declared_wait_is_suspected(const ThreadSample *thread)
{
    DeclaredCall call;
    return probes_declared_call(probes_of(thread), &call) && !call.has_returned &&
           call.lasted_us >= BELIEVED_AFTER_US;
}

bool declared_wait_goes_on(const ThreadSample *thread)
{
    DeclaredCall call;
    return probes_declared_call(probes_of(thread), &call) && call.lock == thread->wait.address &&
           call.lasted_us >= BELIEVED_AFTER_US;
}
