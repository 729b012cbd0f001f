"""Generate Rust and GLib programs in which it is known who holds each lock.

A program has several scenarios, and its argument picks one. Each thread takes its locks, meets the
others, and then waits for good: for another's lock, on a condition, or for nothing.
"""
from dataclasses import dataclass, field

MUTEXES, RWLOCKS = ["m0", "m1", "m2", "m3"], ["w0", "w1"]


@dataclass
class Script:
    holds: list[tuple[str, str]] = field(default_factory=list)  # a lock, and lock, read or write
    wants: tuple[str, str] | None = None
    condition: str = ""  # the mutex that it waits with; its guard stays alive
    notifies: int | None = None  # that thread then wants its mutex back


def random_scenario(chance):
    scripts = [Script() for _ in range(chance.randint(3, 6))]
    for lock in MUTEXES:
        chance.choice(scripts).holds.append((lock, "lock"))
    for lock in RWLOCKS:
        mode = chance.choice(["read", "write"])
        for script in chance.sample(scripts, chance.randint(1, 2) if mode == "read" else 1):
            script.holds.append((lock, mode))
    free = list(MUTEXES)
    for index, script in enumerate(scripts):
        chance.shuffle(script.holds)
        others = [lock for lock in MUTEXES + RWLOCKS if lock not in dict(script.holds)]
        with_condition = [lock for lock in others if lock in free]
        if with_condition and chance.random() < 0.3 and not script.holds:
            script.condition = chance.choice(with_condition)
            free.remove(script.condition)
            holder = scripts[holders(scripts, script.condition)[0]]
            if holder.notifies is None and chance.random() < 0.5:
                holder.notifies = index
        elif others and chance.random() < 0.85:
            lock = chance.choice(others)
            script.wants = lock, "lock" if lock in MUTEXES else "write"
    # One more holds a lock of its own across its condition wait, and another wants that.
    if free and chance.random() < 0.7:
        scripts += [Script([("own", "lock")], condition=chance.choice(free)),
                    Script(wants=("own", "lock"))]
    return scripts


def holders(scripts, lock):
    return [index for index, script in enumerate(scripts) if lock in dict(script.holds)]


def awaited_lock(scripts, index):
    script = scripts[index]
    is_retaking = any(other.notifies == index for other in scripts)
    return script.wants[0] if script.wants else script.condition if is_retaking else None


RUST_START = """#![allow(dead_code, unused, non_upper_case_globals)]
use std::sync::{atomic::*, *};
static ARRIVED: AtomicUsize = AtomicUsize::new(0);
static NEVER: AtomicBool = AtomicBool::new(false);
static CONDITIONS: [Condvar; 8] = [CONDITION; 8];
const CONDITION: Condvar = Condvar::new();
fn arrive() { ARRIVED.fetch_add(1, Ordering::SeqCst); }
fn until(count: usize) {
    while ARRIVED.load(Ordering::SeqCst) < count {
        std::thread::sleep(std::time::Duration::from_millis(1));
    }
}
fn start(name: &str, job: fn()) { std::thread::Builder::new().name(name.into()).spawn(job); }
"""
RUST = {
    "start": RUST_START + "".join(f"static {name}: {kind}<u32> = {kind}::new(0);\n"
                                  for names, kind in (([*MUTEXES, "own"], "Mutex"),
                                                      (RWLOCKS, "RwLock")) for name in names),
    "function": "#[inline(never)] fn {name}() {{\n{body}}}\n",
    "take": "let mut held_{lock} = {lock}.{mode}().unwrap();",
    "release": "drop(held_{lock});",
    "wait": "while !NEVER.load(Ordering::SeqCst) {{ "
            "held_{lock} = CONDITIONS[{index}].wait(held_{lock}).unwrap(); }}",
    "notify": "CONDITIONS[{index}].notify_one();",
    "rest": "while !NEVER.load(Ordering::SeqCst) {{ std::thread::park(); }}",
    "main": "fn main() {{\nlet chosen: usize = std::env::args().nth(1).unwrap().parse().unwrap();\n"
            "{body}until(usize::MAX);\n}}\n",
}

GLIB_START = """#include <glib.h>
#include <stdlib.h>
static int arrived, never;
static GCond conditions[8];
static void arrive(void) { g_atomic_int_inc(&arrived); }
static void until(int count) { while (g_atomic_int_get(&arrived) < count) g_usleep(1000); }
static void *call(void *job) { ((void (*)(void))job)(); return NULL; }
static void start(const char *name, void (*job)(void)) { g_thread_new(name, call, job); }
#define take_lock g_mutex_lock
#define take_read g_rw_lock_reader_lock
#define take_write g_rw_lock_writer_lock
#define release_lock g_mutex_unlock
#define release_read g_rw_lock_reader_unlock
#define release_write g_rw_lock_writer_unlock
"""
GLIB = {
    "start": f"{GLIB_START}static GMutex own, {', '.join(MUTEXES)};\n"
             f"static GRWLock {', '.join(RWLOCKS)};\n",
    "function": "static void {name}(void) {{\n{body}}}\n",
    "take": "take_{mode}(&{lock});",
    "release": "release_{mode}(&{lock});",
    "wait": "while (!g_atomic_int_get(&never)) g_cond_wait(&conditions[{index}], &{lock});",
    "notify": "g_cond_signal(&conditions[{index}]);",
    "rest": "g_async_queue_pop(g_async_queue_new());",
    "main": "int main(int argc, char **argv) {{\nconst int chosen = atoi(argv[argc - 1]);\n"
            "{body}until(G_MAXINT);\n}}\n",
}


def thread_lines(language, scripts, index):
    """Those that wait on a condition go first, so that the others find their mutexes free."""
    script = scripts[index]
    early = sum(bool(each.condition) for each in scripts)
    locks = [*script.holds, *[(script.condition, "lock")] * bool(script.condition)]
    lines = [] if script.condition else [f"until({early});"]
    lines += [language["take"].format(lock=lock, mode=mode) for lock, mode in locks] + ["arrive();"]
    if script.condition:
        lines.append(language["wait"].format(lock=script.condition, index=index))
    else:
        lines.append(f"until({len(scripts)});")
        if script.notifies is not None:
            lines.append(language["notify"].format(index=script.notifies))
        locks += [script.wants] * bool(script.wants)
        lines.append(language["take"].format(lock=script.wants[0], mode=script.wants[1])
                     if script.wants else language["rest"].format())
    return lines + [language["release"].format(lock=lock, mode=mode) for lock, mode in locks[::-1]]


def source(language, scenarios):
    functions, starts = [], []
    for number, scripts in enumerate(scenarios):
        for index in range(len(scripts)):
            name = f"scenario_{number}_thread_{index}"
            body = "".join(f"{line}\n" for line in thread_lines(language, scripts, index))
            functions.append(language["function"].format(name=name, body=body))
            starts.append(f'if (chosen == {number}) {{ start("t{index}", {name}); }}\n')
    return language["start"] + "".join(functions) + language["main"].format(body="".join(starts))
