// Classes of the lock that lock_kinds.h picks. With "inversion", one path locks the table and a
// peer, and another a second peer and the table. With "reuse", the second locks a room where that
// peer was.
#include "lock_kinds.h"

#include <cstdlib>
#include <cstring>

struct Peer {
    long queued;
    Lock outbox;
};

struct Room {
    long members;
    Lock door;
};

static Lock table;

__attribute__((noinline)) void notify_peer(Peer *peer)
{
    table.lock();
    peer->outbox.lock();
    peer->queued++;
    peer->outbox.unlock();
    table.unlock();
}

__attribute__((noinline)) void unsubscribe(Peer *peer)
{
    peer->outbox.lock();
    table.lock();
    peer->queued--;
    table.unlock();
    peer->outbox.unlock();
}

__attribute__((noinline)) void close_room(Room *room)
{
    room->door.lock();
    table.lock();
    room->members--;
    table.unlock();
    room->door.unlock();
}

template <class Object> void serve(void (*path)(Object *), Lock Object::*lock)
{
    auto *object = static_cast<Object *>(std::calloc(1, sizeof(Object)));
    (object->*lock).begin();
    path(object);
    (object->*lock).end();
    std::free(object);
}

int main(int argc, char **argv)
{
    table.begin();
    serve(notify_peer, &Peer::outbox);
    if (argc > 1 && std::strcmp(argv[1], "inversion") == 0)
        serve(unsubscribe, &Peer::outbox);
    else
        serve(close_room, &Room::door);
}
