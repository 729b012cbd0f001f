// Paths that lock two kinds of object in opposite orders, but never the same two objects; and
// lookalikes. Usage: lock_classes VARIANT [share]
// With "share", one call site also takes the lock of every object, as a program's getters do.
#include <algorithm>
#include <array>
#include <cstring>
#include <memory>
#include <mutex>
#include <pthread.h>
#include <shared_mutex>
#include <thread>
#include <vector>

#ifdef __clang__
#define APART __attribute__((noinline))
#else
#define APART __attribute__((noipa))
#endif

namespace
{

// Nothing but its methods shows that this is a lock, and each of its layers does some work.
class Turnstile
{
    struct Works {
        long passes = 0;
        pthread_mutex_t raw = PTHREAD_MUTEX_INITIALIZER;
        APART void turn()
        {
            pthread_mutex_lock(&raw);
            passes++;
        }
        APART void leave()
        {
            pthread_mutex_unlock(&raw);
        }
    } works;
    long steps = 0;

    template <int Depth> APART void approach()
    {
        if constexpr (Depth == 0)
            works.turn();
        else
            approach<Depth - 1>();
        steps++;
    }

  public:
    APART void lock()
    {
        approach<4>();
        steps++;
    }
    APART void unlock()
    {
        works.leave();
    }
};

class Mutex
{
    pthread_mutex_t native = PTHREAD_MUTEX_INITIALIZER;

  public:
    void lock()
    {
        pthread_mutex_lock(&native);
    }
    void unlock()
    {
        pthread_mutex_unlock(&native);
    }
};

class HiddenMutex
{
    struct Impl {
        long uses = 0;
        std::mutex inner;
    };
    std::unique_ptr<Impl> impl = std::make_unique<Impl>();

  public:
    void lock()
    {
        impl->inner.lock();
        impl->uses++;
    }
    void unlock()
    {
        impl->inner.unlock();
    }
};

template <class Lock> struct Peer {
    long queued = 0;
    Lock outbox, inbox;
};

template <class Lock> struct Room {
    long members = 0;
    Lock door;
};

template <class Lock> Lock table_mutex;
std::mutex common_lock;
bool shares;

template <class Lock> APART void count_queued(Peer<Lock> *peer)
{
    const std::lock_guard outbox(peer->outbox);
    peer->queued++;
}

template <class Lock> APART std::array<Peer<Lock> *, 2> two_peers()
{
    static std::array<Peer<Lock> *, 2> peers;
    for (Peer<Lock> *&peer : peers) {
        peer = new Peer<Lock>;
        if (shares)
            count_queued(peer);
    }
    return peers;
}

template <class Lock> APART void notify_peer(Peer<Lock> *peer)
{
    const std::lock_guard table(table_mutex<Lock>);
    const std::lock_guard outbox(peer->outbox);
    peer->queued++;
}

template <class Lock> APART void unsubscribe(Peer<Lock> *peer)
{
    const std::lock_guard outbox(peer->outbox);
    const std::lock_guard table(table_mutex<Lock>);
    peer->queued = 0;
}

template <class Lock> APART void receive(Peer<Lock> *peer)
{
    const std::lock_guard inbox(peer->inbox);
    const std::lock_guard table(table_mutex<Lock>);
    peer->queued--;
}

template <class Lock> APART void close_room(Room<Lock> *room)
{
    const std::lock_guard door(room->door);
    const std::lock_guard table(table_mutex<Lock>);
    room->members = 0;
}

// The threads run one after the other, as two tests do.
template <class Lock> void inversion()
{
    const auto peers = two_peers<Lock>();
    std::thread(notify_peer<Lock>, peers[0]).join();
    std::thread(unsubscribe<Lock>, peers[1]).join();
}

template <class Lock> void other_classes()
{
    static auto *const room = new Room<Lock>;
    const auto peers = two_peers<Lock>();
    notify_peer(peers[0]);
    receive(peers[1]);
    close_room(room);
}

using PlainPeer = Peer<std::mutex>;

APART void transfer(PlainPeer *from, PlainPeer *to)
{
    const std::lock_guard table(table_mutex<std::mutex>);
    const std::lock_guard lower(std::min(from, to)->outbox);
    const std::lock_guard higher(std::max(from, to)->outbox);
    to->queued += from->queued;
}

void one_class()
{
    const auto peers = two_peers<std::mutex>();
    transfer(peers[0], peers[1]);
    transfer(peers[1], peers[0]);
}

void gated()
{
    const auto peers = two_peers<std::mutex>();
    const std::lock_guard common(common_lock);
    notify_peer(peers[0]);
    unsubscribe(peers[1]);
}

void gated_once()
{
    const auto peers = two_peers<std::mutex>();
    notify_peer(peers[0]);
    const std::lock_guard common(common_lock);
    unsubscribe(peers[1]);
}

APART void try_table(PlainPeer *peer)
{
    const std::lock_guard outbox(peer->outbox);
    const std::unique_lock table(table_mutex<std::mutex>, std::try_to_lock);
    peer->queued++;
}

void tried()
{
    const auto peers = two_peers<std::mutex>();
    notify_peer(peers[0]);
    try_table(peers[1]);
}

std::shared_mutex directory;

APART void read_then_lock(PlainPeer *peer)
{
    const std::shared_lock reading(directory);
    const std::lock_guard outbox(peer->outbox);
    peer->queued++;
}

template <class Guard> APART void lock_then(PlainPeer *peer)
{
    const std::lock_guard outbox(peer->outbox);
    const Guard guard(directory);
    peer->queued++;
}

template <class Guard> void against_reader()
{
    const auto peers = two_peers<std::mutex>();
    read_then_lock(peers[0]);
    lock_then<Guard>(peers[1]);
}

APART void lock_both(std::mutex &outer, std::mutex &inner, long &count)
{
    const std::lock_guard first(outer);
    const std::lock_guard second(inner);
    count++;
}

// One function takes locks of every class, in an order that has no cycle.
void helper()
{
    static auto *const room = new Room<std::mutex>;
    const auto peers = two_peers<std::mutex>();
    lock_both(room->door, table_mutex<std::mutex>, room->members);
    lock_both(table_mutex<std::mutex>, peers[0]->outbox, room->members);
    lock_both(peers[1]->outbox, common_lock, room->members);
}

// The ordinary graph has a cycle, and the other peer makes the same one between classes.
void same_locks()
{
    const auto peers = two_peers<std::mutex>();
    notify_peer(peers[0]);
    unsubscribe(peers[1]);
    unsubscribe(peers[0]);
}

void same_locks_in_turn()
{
    const auto peers = two_peers<std::mutex>();
    std::thread(notify_peer<std::mutex>, peers[0]).join();
    std::thread(unsubscribe<std::mutex>, peers[0]).join();
}

void reversed()
{
    const auto peers = two_peers<std::mutex>();
    unsubscribe(peers[0]);
    notify_peer(peers[1]);
}

void static_objects()
{
    static PlainPeer first, second;
    notify_peer(&first);
    unsubscribe(&second);
}

// Its objects are gone before the program ends, and are found only through another.
struct Session {
    std::unique_ptr<PlainPeer> peer = std::make_unique<PlainPeer>();

    APART void open() const
    {
        const std::lock_guard table(table_mutex<std::mutex>);
        const std::lock_guard outbox(peer->outbox);
        peer->queued++;
    }
    APART void close() const
    {
        const std::lock_guard outbox(peer->outbox);
        const std::lock_guard table(table_mutex<std::mutex>);
        peer->queued++;
    }
};

void freed_objects()
{
    std::make_unique<Session>()->open();
    std::make_unique<Session>()->close();
}

struct Lockable {
    std::mutex state;
};

struct Account : Lockable {
    long balance = 0;
};

struct Branch : Lockable {
    long cash = 0;
};

APART void audit(Account *account)
{
    const std::lock_guard table(table_mutex<std::mutex>);
    const std::lock_guard state(account->state);
    account->balance++;
}

template <class Object> APART void enrol(Object *object, long Object::*field)
{
    const std::lock_guard state(object->state);
    const std::lock_guard table(table_mutex<std::mutex>);
    ++(object->*field);
}

void base_class()
{
    std::vector<Account> accounts(2);
    audit(accounts.data());
    enrol(&accounts[1], &Account::balance);
}

void other_derived_class()
{
    audit(std::make_unique<Account>().get());
    enrol(std::make_unique<Branch>().get(), &Branch::cash);
}

APART void enter_room(PlainPeer *peer, Room<std::mutex> *room)
{
    const std::lock_guard outbox(peer->outbox);
    const std::lock_guard door(room->door);
    room->members += ++peer->queued;
}

void ring()
{
    const auto peers = two_peers<std::mutex>();
    std::vector<Room<std::mutex>> rooms(2);
    notify_peer(peers[0]);
    enter_room(peers[1], rooms.data());
    close_room(&rooms[1]);
}

struct Token {
    std::mutex turn;
};

APART void give_token(Token *token, bool is_table_first)
{
    if (is_table_first) {
        const std::lock_guard table(table_mutex<std::mutex>);
        const std::lock_guard turn(token->turn);
    } else {
        const std::lock_guard turn(token->turn);
        const std::lock_guard table(table_mutex<std::mutex>);
    }
}

void nothing_but_a_lock()
{
    const auto first = std::make_unique<Token>(), second = std::make_unique<Token>();
    give_token(first.get(), true);
    give_token(second.get(), false);
}

// Each is a lock of its own, though no name says so.
Turnstile entrance, *way_out;

APART void pass_through()
{
    way_out = new Turnstile;
    {
        const std::lock_guard outer(entrance);
        const std::lock_guard inner(common_lock);
    }
    const std::lock_guard outer(common_lock);
    const std::lock_guard inner(*way_out);
}

} // namespace

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)();
    } variants[] = {
        {"plain", inversion<std::mutex>},
        {"wrapper", inversion<Mutex>},
        {"deep_wrapper", inversion<Turnstile>},
        {"hidden_wrapper", inversion<HiddenMutex>},
        {"plain_others", other_classes<std::mutex>},
        {"wrapper_others", other_classes<Mutex>},
        {"deep_wrapper_others", other_classes<Turnstile>},
        {"hidden_wrapper_others", other_classes<HiddenMutex>},
        {"one_class", one_class},
        {"gated", gated},
        {"gated_once", gated_once},
        {"tried", tried},
        {"readers", against_reader<std::shared_lock<std::shared_mutex>>},
        {"writer", against_reader<std::lock_guard<std::shared_mutex>>},
        {"helper", helper},
        {"same_locks", same_locks},
        {"same_locks_in_turn", same_locks_in_turn},
        {"reversed", reversed},
        {"static_objects", static_objects},
        {"freed_objects", freed_objects},
        {"base_class", base_class},
        {"other_derived_class", other_derived_class},
        {"ring", ring},
        {"nothing_but_a_lock", nothing_but_a_lock},
        {"wrappers_alone", pass_through},
    };
    shares = argc > 2;
    for (const auto &variant : variants) {
        if (argc > 1 && std::strcmp(argv[1], variant.name) == 0) {
            variant.run();
            return 0;
        }
    }
    return 2;
}
