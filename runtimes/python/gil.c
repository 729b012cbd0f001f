#include "runtimes/python/gil.h"

#include "base/each.h"
#include "runtimes/python/threads.h"

enum { CONDITION_BYTES = 48 };

typedef struct {
    Address address;
    pid_t holder; /* 0 if it is free */
    uint64_t switch_count;
} Gil;

static pid_t read_holder(Python *python, Address gil)
{
    const Address state =
        py_int(python, gil, PY_GIL_LOCKED) == 1 ? py_follow(python, gil, PY_GIL_HOLDER) : NULL;
    return python_tid_of(python, address_value(py_follow(python, state, PY_THREAD_IDENT)));
}

/* From 3.12 on, each interpreter may have its own. */
static const GArray *all_gils(Python *python)
{
    if (python->gils)
        return python->gils;
    python->gils = g_array_new(false, false, sizeof(Gil));
    g_autoptr(GArray) interpreters = python_interpreters(python);
    EACH (const Address, interpreter, interpreters) {
        const Address address = python->offsets[PY_RUNTIME_GIL]
                                    ? py_field(python, python->runtime, PY_RUNTIME_GIL)
                                    : py_follow(python, *interpreter, PY_INTERPRETER_GIL);
        const Gil gil = {address, read_holder(python, address),
                         py_number(python, py_field(python, address, PY_GIL_SWITCHES), PY_WORD)};
        if (address)
            g_array_append_val(python->gils, gil);
    }
    return python->gils;
}

pid_t python_gil_holder(Python *python)
{
    EACH (const Gil, gil, all_gils(python))
        if (gil->holder)
            return gil->holder;
    return 0;
}

/* The wait has a timeout, but only so as to ask the holder again. */
bool python_decode_gil(Python *python, Wait *wait)
{
    EACH (const Gil, gil, all_gils(python)) {
        const Address condition = py_field(python, gil->address, PY_GIL_CONDITION);
        if (!address_within(wait->address, condition, CONDITION_BYTES))
            continue;
        *wait = (Wait){OBJECT_MUTEX,
                       .address = gil->address,
                       .variety = "Python interpreter lock",
                       .timed = !gil->holder,
                       .in_futex = true,
                       .owner = gil->holder,
                       .python = {.gil_switches = py_field(python, gil->address, PY_GIL_SWITCHES),
                                  .switch_count = gil->switch_count}};
        return true;
    }
    return false;
}

bool python_gil_is_unmoved(Target *target, const Wait *wait)
{
    return wait->python.gil_switches && wait->owner &&
           target_read_u64(target, wait->python.gil_switches) == wait->python.switch_count;
}
