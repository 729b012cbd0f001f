#include "report/write_queue.h"

#include <errno.h>
#include <glib.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { FULL_BYTES = 8 << 20, WRITER_STACK_BYTES = 256 << 10 };
enum { RECHECK_US = 10000, WAIT_AFTER_INTERRUPT_US = G_USEC_PER_SEC };

typedef struct {
    int descriptor;
    char *text;
    atomic_int *failure;
} Piece;

typedef struct {
    dev_t device;
    ino_t inode;
    GQueue pieces; /* a writer runs while there are any, and the head is the one that it writes */
    size_t bytes;
    int last_failure; /* of the piece that was finished last */
} Queue;

static GMutex mutex; /* guards the contents of every queue */
static GCond emptied;
static GSList *queues;
static bool interrupted;

/* Returns 0 or an errno. */
static int write_whole(int descriptor, const char *text)
{
    for (size_t left = strlen(text); left > 0;) {
        const ssize_t written = write(descriptor, text, left);
        if (written > 0) {
            text += written;
            left -= (size_t)written;
        } else if (written == 0) {
            return EIO;
        } else if (errno == EAGAIN) {
            poll(&(struct pollfd){.fd = descriptor, .events = POLLOUT}, 1, -1);
        } else if (errno != EINTR) {
            return errno;
        }
    }
    return 0;
}

static bool note_failure(atomic_int *first, int failure)
{
    if (first)
        atomic_compare_exchange_strong(first, &(int){0}, failure);
    return failure == 0;
}

/* NULL for what has no reader to wait for. */
static Queue *queue_of(int descriptor)
{
    struct stat file;
    if (fstat(descriptor, &file) != 0 || S_ISREG(file.st_mode))
        return NULL;
    for (const GSList *link = queues; link; link = link->next) {
        Queue *queue = link->data;
        if (queue->device == file.st_dev && queue->inode == file.st_ino)
            return queue;
    }
    queues = g_slist_prepend(
        queues, g_memdup2(&(Queue){file.st_dev, file.st_ino, .bytes = 0}, sizeof(Queue)));
    return queues->data;
}

static void *write_pieces(void *data)
{
    Queue *queue = data;
    g_mutex_lock(&mutex);
    for (Piece *piece; (piece = g_queue_peek_head(&queue->pieces));) {
        const int descriptor = piece->descriptor;
        g_mutex_unlock(&mutex);
        const int failure = write_whole(descriptor, piece->text);
        g_mutex_lock(&mutex);
        note_failure(piece->failure, failure);
        queue->last_failure = failure;
        queue->bytes -= strlen(piece->text);
        g_free(piece->text);
        g_free(g_queue_pop_head(&queue->pieces));
    }
    g_cond_signal(&emptied);
    g_mutex_unlock(&mutex);
    return NULL;
}

/* The writer blocks every signal, as they are the event loop's to handle. */
static bool start_writer(Queue *queue)
{
    pthread_attr_t attributes;
    pthread_t writer;
    sigset_t all, before;
    sigfillset(&all);
    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, WRITER_STACK_BYTES);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    const bool started = pthread_create(&writer, &attributes, write_pieces, queue) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    return started;
}

static bool would_block(int descriptor)
{
    return poll(&(struct pollfd){.fd = descriptor, .events = POLLOUT}, 1, 0) == 0;
}

static void wait_briefly(void)
{
    g_cond_wait_until(&emptied, &mutex, g_get_monotonic_time() + RECHECK_US);
}

bool write_queue_add(int descriptor, const char *text, atomic_int *failure)
{
    Queue *queue = *text ? queue_of(descriptor) : NULL;
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&mutex);
    const bool is_first = queue && queue->pieces.length == 0;
    /* If no thread can be had, waiting is better than losing a finding. */
    if (!queue || (is_first && !start_writer(queue)))
        return note_failure(failure, write_whole(descriptor, text));
    g_queue_push_tail(&queue->pieces,
                      g_memdup2(&(Piece){descriptor, g_strdup(text), failure}, sizeof(Piece)));
    queue->bytes += strlen(text);
    /* A descriptor that polls as full may still take a short text. */
    if (is_first)
        wait_briefly();
    while (queue->pieces.length > 0 && !would_block(descriptor))
        wait_briefly();
    return queue->pieces.length > 0 || queue->last_failure == 0;
}

bool write_queue_is_full(int descriptor)
{
    const Queue *queue = queue_of(descriptor);
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&mutex);
    return queue && queue->bytes >= FULL_BYTES;
}

void write_queue_note_interrupt(void)
{
    interrupted = true;
}

static bool may_go_on_waiting(void)
{
    static int64_t deadline_us;
    sigset_t pending;
    sigpending(&pending);
    if (!deadline_us &&
        (interrupted || sigismember(&pending, SIGINT) || sigismember(&pending, SIGTERM) ||
         sigismember(&pending, SIGHUP) || sigismember(&pending, SIGQUIT)))
        deadline_us = g_get_monotonic_time() + WAIT_AFTER_INTERRUPT_US;
    return !deadline_us || g_get_monotonic_time() < deadline_us;
}

/* The writer still owns the piece, so it is only cut off from its caller. */
static void cancel(void *data, G_GNUC_UNUSED void *unused)
{
    Piece *piece = data;
    note_failure(g_steal_pointer(&piece->failure), ECANCELED);
    piece->descriptor = -1;
}

void write_queue_flush(void)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&mutex);
    for (const GSList *link = queues; link; link = link->next) {
        Queue *queue = link->data;
        while (queue->pieces.length > 0 && may_go_on_waiting())
            wait_briefly();
        g_queue_foreach(&queue->pieces, cancel, NULL);
    }
}
