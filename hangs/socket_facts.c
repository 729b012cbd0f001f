#include "hangs/socket_facts.h"

#include "base/each.h"
#include "hangs/peers.h"

/* Most sends end sooner, and TCP does not probe a closed window any earlier. */
enum { SUSPECT_AFTER_US = 200000 };

static const char UNPROBED[] = "TCP may yet find room for more data";

bool socket_wait_is_suspect(const FactFinder *finder, const ThreadSample *thread)
{
    /* No thorough check follows a final one. */
    return finder->tree->thorough ||
           (!finder->tree->is_final && facts_of(finder, thread)->waited_us >= SUSPECT_AFTER_US);
}

/* A window can close while the buffer behind it has room, or can still grow. The receiver works it
 * out afresh for a probe, and the answer also lets the sender's buffer grow. */
static bool has_settled(const Socket *from, const Socket *to)
{
    return from->send_queue == 0 || (from->window_is_probed && to->receive_is_full);
}

static const char *timeout_doubt(SocketTimeouts timeouts, bool is_sender)
{
    if (!timeouts.known)
        return "dlwatch may not read the socket's timeouts (that takes Linux 5.6, and in a "
               "container CAP_SYS_PTRACE)";
    if (timeouts.connection)
        return "the connection has a TCP_USER_TIMEOUT";
    return is_sender && timeouts.send ? "the socket has a send timeout" : NULL;
}

/* Adds the threads that could read the peer as blockers. Returns one of them, or the waiter. */
static const ThreadSample *find_readers(const FactFinder *finder, ThreadSample *thread,
                                        const char *peer, int *fd)
{
    const ThreadSample *reader = NULL;
    EACH_POINTER (const ProcessSample, process, finder->tree->processes) {
        const ThreadSample *first = process->threads->len ? process->threads->pdata[0] : NULL;
        const int found = first ? descriptors_find(finder->descriptors, first->tid, peer) : -1;
        if (found < 0)
            continue;
        reader = first;
        *fd = found;
        add_blockers_in(process, thread);
    }
    return reader;
}

static const char *find_doubt(const FactFinder *finder, ThreadSample *thread)
{
    const Socket *own = socket_find(finder->sockets, thread->tid, thread->wait.inode);
    if (!own)
        return "dlwatch cannot see where the socket leads";
    if (!own->is_stream)
        return "the socket is not a connected stream";
    const Socket *peer = socket_find(finder->sockets, thread->tid, own->peer_inode);
    if (!peer)
        return "the socket's other end is remote, or in no process that dlwatch can see";
    g_autofree char *peer_link = socket_link(peer->inode);
    int peer_fd = -1;
    const ThreadSample *reader = find_readers(finder, thread, peer_link, &peer_fd);
    if (!reader || is_inherited(finder, peer_link))
        return UNWATCHED_PEER;
    /* Whoever has the sending end counts too, as it could shut that down or enlarge its buffer. */
    const char *reason = peers_find_of_socket(finder, thread, peer_link).doubt;
    reason =
        reason ?: timeout_doubt(socket_timeouts(thread->process->pid, thread->wait.fd, own), true);
    if (!reason && own->is_tcp)
        reason = timeout_doubt(socket_timeouts(reader->process->pid, peer_fd, peer), false);
    if (reason)
        return reason;
    if (!own->send_is_full)
        return "the socket's buffer is not full";
    if (!own->is_tcp)
        return NULL;
    if (socket_memory_is_short(thread->tid))
        return "TCP is short of memory, and may get more";
    /* Data that arrives wakes a sender too, and there may be a little room for it. */
    return has_settled(own, peer) && has_settled(peer, own) ? NULL : UNPROBED;
}

void find_socket_facts(const FactFinder *finder, ThreadSample *thread)
{
    const char *reason = finder->tree->thorough ? find_doubt(finder, thread) : NULL;
    if (reason)
        doubt(finder, thread, reason);
}

static bool all_wait(const GPtrArray *threads)
{
    EACH_POINTER (const ThreadSample, thread, threads)
        if (thread->wait.kind == OBJECT_NONE || thread->wait.timed)
            return false;
    return true;
}

bool socket_facts_are_pending(const TreeSample *tree)
{
    EACH_POINTER (const ThreadSample, thread, tree->threads)
        if (thread->conclusion->doubt == UNPROBED && all_wait(thread->conclusion->blockers) &&
            all_wait(thread->process->threads))
            return true;
    return false;
}
