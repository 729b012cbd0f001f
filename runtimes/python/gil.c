#include "runtimes/python/gil.h"

#include "base/each.h"
#include "runtimes/futex.h"
#include "runtimes/python/threads.h"

#include <string.h>

enum { CONDITION_BYTES = 48, ATTACHED = 1 };

/* These waits may have a timeout, but only so as to ask again. */
static Wait wait_for_turn(Python *python, const char *type, Address turn_at, pid_t holder)
{
    Wait wait = {OBJECT_MUTEX,
                 .address = turn_at,
                 .variety = type,
                 .timed = !holder,
                 .in_futex = true,
                 .owner = holder,
                 .python = {.is_decoded = true, .turn_at = turn_at}};
    py_read(python, turn_at, wait.python.turn, sizeof wait.python.turn);
    return wait;
}

/* The holder's state is followed by whether it is locked, and by a count of its holders. */
static Wait wait_for_gil(Python *python, Address gil)
{
    const Address state =
        py_int(python, gil, PY_GIL_LOCKED) == 1 ? py_follow(python, gil, PY_GIL_HOLDER) : NULL;
    return wait_for_turn(
        python, GIL_TYPE, py_field(python, gil, PY_GIL_HOLDER),
        python_tid_of(python, address_value(py_follow(python, state, PY_THREAD_IDENT))));
}

/* From 3.12 on, each interpreter may have its own. */
static GArray *list_gils(Python *python)
{
    GArray *gils = python_interpreters(python);
    EACH (Address, each, gils)
        *each = python->offsets[PY_RUNTIME_GIL] ? py_field(python, python->runtime, PY_RUNTIME_GIL)
                                                : py_follow(python, *each, PY_INTERPRETER_GIL);
    return gils;
}

pid_t python_gil_holder(Python *python)
{
    g_autoptr(GArray) gils = list_gils(python);
    pid_t holder = 0;
    EACH (const Address, gil, gils)
        holder = holder ?: wait_for_gil(python, *gil).owner;
    return holder;
}

bool python_decode_gil(Python *python, Wait *wait)
{
    g_autoptr(GArray) gils = list_gils(python);
    EACH (const Address, gil, gils) {
        if (address_within(wait->address, py_field(python, *gil, PY_GIL_CONDITION),
                           CONDITION_BYTES)) {
            *wait = wait_for_gil(python, *gil);
            return true;
        }
    }
    return false;
}

static bool takes_gil(Place place)
{
    return place_is_named(place, "take_gil") || place_is_named(place, "PyGILState_Ensure") ||
           place_is_named(place, "PyEval_RestoreThread") ||
           place_is_named(place, "PyEval_AcquireThread");
}

void python_decode_awake(Python *python, pid_t tid, const GArray *frames, Wait *wait)
{
    g_autoptr(GArray) gils = list_gils(python);
    if (gils->len != 1)
        return;
    const Wait behind = wait_for_gil(python, g_array_index(gils, Address, 0));
    EACH (const LiveFrame, frame, frames)
        if (behind.owner && behind.owner != tid && takes_gil(frame->place))
            *wait = behind;
}

/* One that is running Python code, or an extension's that has not let go of the interpreter. */
static pid_t find_attached(Python *python, Address interpreter, pid_t except)
{
    EACH_POINTER (const PythonThread, thread, python_threads(python))
        EACH (const Address, state, thread->states)
            if (thread->tid != except && py_int(python, *state, PY_THREAD_STATE) == ATTACHED &&
                py_follow(python, *state, PY_THREAD_INTERPRETER) == interpreter)
                return thread->tid;
    return 0;
}

/* The thread that wants a pause waits on its event, and those that have stopped on their states. */
bool python_decode_pause(Python *python, pid_t tid, Address parked_on, Wait *wait)
{
    if (!python->is_free_threaded)
        return false;
    const Address state = address_add(parked_on, -python->offsets[PY_THREAD_STATE]);
    g_autoptr(GArray) interpreters = python_interpreters(python);
    EACH (const Address, interpreter, interpreters) {
        const Address pause = py_field(python, *interpreter, PY_INTERPRETER_PAUSE);
        const uint64_t yet_to_stop = address_value(py_follow(python, pause, PY_PAUSE_COUNTDOWN));
        const bool is_in_it =
            parked_on == py_field(python, pause, PY_PAUSE_EVENT) ||
            (py_follow(python, state, PY_THREAD_INTERPRETER) == *interpreter &&
             python_tid_of(python, address_value(py_follow(python, state, PY_THREAD_IDENT))) ==
                 tid);
        if (is_in_it && py_number(python, py_field(python, pause, PY_PAUSE_REQUESTED), 1) == 1 &&
            yet_to_stop > 0 && yet_to_stop < LARGEST_TID) {
            *wait = wait_for_turn(python, "Python interpreter pause", pause,
                                  find_attached(python, *interpreter, tid));
            return true;
        }
    }
    return false;
}

bool python_turn_is_unmoved(Target *target, const Wait *wait)
{
    uint64_t turn[G_N_ELEMENTS(wait->python.turn)];
    return wait->python.turn_at && wait->owner &&
           target_read(target, wait->python.turn_at, turn, sizeof turn) &&
           memcmp(turn, wait->python.turn, sizeof turn) == 0;
}
