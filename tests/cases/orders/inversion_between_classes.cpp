/* One path locks the table and then a peer, and another locks a peer and then the table. Each has
 * a peer of its own here, but both serve any peer.
 * Expected: potential deadlock detected
 * Report names: table_mutex Peer::outbox_mutex notify_peer unsubscribe
 * Report matches: no single pair of locks was seen in both orders
 * Options: --classes
 */
#include "../case.h"

#include <memory>
#include <mutex>
#include <thread>

struct Peer {
    std::mutex outbox_mutex;
    int queued = 0;
};

static std::mutex table_mutex;

static void notify_peer(Peer *peer)
{
    const std::lock_guard table(table_mutex);
    const std::lock_guard outbox(peer->outbox_mutex);
    peer->queued++;
}

static void unsubscribe(Peer *peer)
{
    const std::lock_guard outbox(peer->outbox_mutex);
    const std::lock_guard table(table_mutex);
    peer->queued = 0;
}

int main()
{
    const auto first = std::make_unique<Peer>(), second = std::make_unique<Peer>();
    std::thread notifier(notify_peer, first.get()), leaver(unsubscribe, second.get());
    notifier.join();
    leaver.join();
}
