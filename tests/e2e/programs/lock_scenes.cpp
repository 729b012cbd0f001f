/* Inversions and their harmless lookalikes, for each type in lock_kinds.h. The first argument names
 * the scene. With a second, the program first prints "ready" and waits for a line. */
#include "../../cases/case.h"
#include "lock_kinds.h"

#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <thread>

namespace
{

Lock rooms, users, gate;
std::mutex plain;

struct Pair {
    char before[600];
    Lock first, second;
};

/* Runs it to its end in a new thread, without the ordering that a join would give. */
void in_turn(const std::function<void()> &job)
{
    static int started, ended;
    std::thread([job] {
        job();
        bump(&ended);
    }).detach();
    await_count(&ended, bump(&started));
}

template <class Outer, class Inner> void take_both(Outer &outer, Inner &inner)
{
    const std::lock_guard<Outer> held(outer);
    const std::lock_guard<Inner> also_held(inner);
}

template <class One, class Other> void invert(One &one, Other &other)
{
    in_turn([&] { take_both(one, other); });
    in_turn([&] { take_both(other, one); });
}

void use_pair(Pair *pair, bool is_reversed, bool with_calls)
{
    memset(static_cast<void *>(pair), 0, sizeof *pair);
#ifdef NEEDS_INIT
    with_calls = true;
#endif
    for (Lock *lock : {&pair->first, &pair->second})
        if (with_calls)
            lock->begin();
    in_turn([=] {
        is_reversed ? take_both(pair->second, pair->first) : take_both(pair->first, pair->second);
    });
    for (Lock *lock : {&pair->first, &pair->second})
        if (with_calls)
            lock->end();
}

/* Two pairs in turn have the same address, and opposite orders. */
void reuse(const std::function<void *()> &take, const std::function<void(void *)> &give)
{
    void *first = take();
    use_pair(static_cast<Pair *>(first), false, false);
    give(first);
    void *second = take();
    for (int tries = 0; second != first && tries < 1000; tries++)
        second = take();
    CHECK(second == first);
    use_pair(static_cast<Pair *>(second), true, false);
}

__attribute__((noinline)) void use_stack(bool is_reversed, bool with_calls)
{
    alignas(Pair) char memory[sizeof(Pair)];
    use_pair(reinterpret_cast<Pair *>(memory), is_reversed, with_calls);
}

void reuse_stack(bool with_calls)
{
    use_stack(false, with_calls);
    use_stack(true, with_calls);
}

void invert_pair(Pair *pair)
{
    pair->first.begin();
    pair->second.begin();
    invert(pair->first, pair->second);
}

void try_then_take(Lock &tried, Lock &taken)
{
    CHECK(tried.try_lock());
    taken.lock();
    taken.unlock();
    tried.unlock();
}

void cross_locks(Lock &mine, Lock &theirs)
{
    mine.lock();
    meet(2);
    theirs.lock();
}

#ifdef HAS_READERS
void read_then(Lock &outer, Lock &inner, bool writes)
{
    outer.lock_shared();
    writes ? inner.lock() : inner.lock_shared();
    writes ? inner.unlock() : inner.unlock_shared();
    outer.unlock_shared();
}
#endif

#if defined(KIND_GMUTEX)
void wait_briefly(Lock &lock)
{
    static GCond never;
    g_cond_wait_until(&never, &lock.inner, g_get_monotonic_time() + 1000);
}
#elif defined(KIND_ABSEIL)
bool never_true = false, always_true = true;

void wait_briefly(Lock &lock)
{
    static absl::CondVar never;
    never.WaitWithTimeout(&lock.inner, absl::Milliseconds(1));
}
#endif

/* It takes `rooms` and then `users`, and calls this with both held. */
void under_both(const std::function<void()> &job)
{
    in_turn([=] {
        const std::lock_guard<Lock> outer(rooms), inner(users);
        job();
    });
    in_turn([] { take_both(rooms, users); });
}

void await_line()
{
    char line[16];
    if (!fgets(line, sizeof line, stdin))
        _exit(0);
}

using Scenes = std::map<std::string, std::function<void()>>;

Scenes order_scenes()
{
    return {
        {"inversion", [] { invert(rooms, users); }},
        {"mixed", [] { invert(rooms, plain); }},
        {"heap", [] { invert_pair(static_cast<Pair *>(calloc(1, sizeof(Pair)))); }},
        {"stack",
         [] {
             Pair pair{};
             invert_pair(&pair);
         }},
        {"same_order", [] { under_both([] {}); }},
        {"gated",
         [] {
             in_turn([] {
                 const std::lock_guard<Lock> held(gate);
                 take_both(rooms, users);
             });
             in_turn([] {
                 const std::lock_guard<Lock> held(gate);
                 take_both(users, rooms);
             });
         }},
        {"tried_inner",
         [] {
             in_turn([] { take_both(rooms, users); });
             in_turn([] {
                 const std::lock_guard<Lock> held(users);
                 CHECK(rooms.try_lock());
                 rooms.unlock();
             });
         }},
        {"tried_outer",
         [] {
             in_turn([] { take_both(rooms, users); });
             in_turn([] { try_then_take(users, rooms); });
         }},
        {"failed_try",
         [] {
             in_turn([] { take_both(rooms, users); });
             const std::lock_guard<Lock> held(users);
             in_turn([] {
                 CHECK(!users.try_lock());
                 const std::lock_guard<Lock> alone(rooms);
             });
         }},
    };
}

Scenes reuse_scenes()
{
    return {
        {"heap_reuse", [] { reuse([] { return malloc(sizeof(Pair)); }, free); }},
        {"mapping_reuse",
         [] {
             static void *place;
             reuse(
                 [] {
                     const int flags = MAP_PRIVATE | MAP_ANONYMOUS | (place ? MAP_FIXED : 0);
                     return place = mmap(place, sizeof(Pair), PROT_READ | PROT_WRITE, flags, -1, 0);
                 },
                 [](void *) {});
         }},
        {"stack_reuse", [] { reuse_stack(false); }},
        {"thread_stack_reuse", [] { std::thread(reuse_stack, false).join(); }},
        {"reinit", [] { reuse_stack(true); }},
        {"fork_reuse",
         [] {
             void *block = malloc(sizeof(Pair));
             use_pair(static_cast<Pair *>(block), false, false);
             const pid_t child = fork();
             free(block);
             if (child == 0) {
                 use_pair(static_cast<Pair *>(malloc(sizeof(Pair))), true, false);
                 _exit(0);
             }
             CHECK(finish_child(child) == 0);
         }},
    };
}

Scenes holder_scenes()
{
    return {
        {"handed_over",
         [] {
             rooms.lock();
             in_turn([] {
                 rooms.unlock();
                 take_both(users, rooms);
                 rooms.lock();
             });
             const std::lock_guard<Lock> alone(users);
         }},
        {"deadlock",
         [] {
             std::thread([] {
                 for (;;)
                     usleep(10000);
             }).detach();
             std::thread other([] { cross_locks(rooms, users); });
             cross_locks(users, rooms);
             other.join();
         }},
#ifdef HAS_READERS
        {"readers",
         [] {
             in_turn([] { read_then(rooms, users, false); });
             in_turn([] { read_then(users, rooms, false); });
         }},
        {"reader_and_writer",
         [] {
             in_turn([] { read_then(rooms, users, true); });
             in_turn([] { read_then(users, rooms, true); });
         }},
#endif
    };
}

Scenes library_scenes()
{
    return
    {
#if defined(KIND_GMUTEX) || defined(KIND_ABSEIL)
        {"wait_on_inner", [] { under_both([] { wait_briefly(users); }); }},
            {"wait_on_outer", [] { under_both([] { wait_briefly(rooms); }); }},
#endif
#ifdef KIND_GMUTEX
            {"slice_reuse",
             [] {
                 reuse([] { return g_slice_alloc(sizeof(Pair)); },
                       [](void *block) { g_slice_free1(sizeof(Pair), block); });
             }},
#endif
#ifdef KIND_ABSEIL
            {"await_outer",
             [] {
                 under_both([] {
                     rooms.inner.AwaitWithTimeout(absl::Condition(&never_true),
                                                  absl::Milliseconds(1));
                 });
             }},
            {"await_at_once",
             [] { under_both([] { rooms.inner.Await(absl::Condition(&always_true)); }); }},
            {"lock_when", [] {
                 in_turn([] { take_both(rooms, users); });
                 in_turn([] {
                     users.inner.LockWhen(absl::Condition(&always_true));
                     rooms.inner.ReaderLockWhenWithTimeout(absl::Condition(&never_true),
                                                           absl::Milliseconds(1));
                     rooms.unlock_shared();
                     users.unlock();
                 });
             }},
#endif
    };
}

} // namespace

int main(int count, char **arguments)
{
#ifdef KIND_ABSEIL
    absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
#endif
    for (Lock *lock : {&rooms, &users, &gate})
        lock->begin();
    if (count > 2) {
        say("ready");
        await_line();
    }
    Scenes scenes = order_scenes();
    scenes.merge(reuse_scenes());
    scenes.merge(holder_scenes());
    scenes.merge(library_scenes());
    scenes.at(arguments[1])();
    say("done");
    if (count > 2)
        await_line();
    _exit(0);
}
