#include "breakpoints/channel/arena.h"

#include "breakpoints/probes.h"
#include "breakpoints/recorder/image_layout.h"
#include "tracee/proc.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <sched.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { RELAY_STACK = 128 << 10, MOST_IDLE = 32, REUSED_UP_TO = 256 << 10 };

static GQueue idle_arenas = G_QUEUE_INIT;

/* Only address space, but a limit on that or on file size has to leave room for the rest. */
static size_t largest_capacity(void)
{
    struct rlimit space, file;
    getrlimit(RLIMIT_AS, &space);
    getrlimit(RLIMIT_FSIZE, &file);
    return MIN(MIN(4ULL << 30, space.rlim_cur / 32), file.rlim_cur) / PAGE_BYTES * PAGE_BYTES;
}

/* The words that the relay uses stay as they are. */
static void empty(Arena *arena)
{
    ArenaHeader *header = arena->header;
    header->sequence = header->progress = 1;
    header->capacity = arena->capacity;
    header->used = sizeof *header;
    header->needs_polling = header->listening = header->stalled_at = 0;
    header->queries = header->threads_with_news = header->class_samples = 0;
    memset(header->spare, 0, sizeof header->spare);
}

Arena *arena_new(void)
{
    const size_t capacity = largest_capacity();
    void *memory = mmap(NULL, capacity, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED)
        return NULL;
    Arena *arena = g_new(Arena, 1);
    *arena = (Arena){memory, capacity, .memfd = -1};
    empty(arena);
    return arena;
}

int probes_wakeup_fd(void)
{
    static int fd = -1;
    if (fd < 0)
        fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    return fd;
}

void arena_wake(void *word)
{
    syscall(SYS_futex, word, FUTEX_WAKE, INT_MAX);
}

/* Turns wake-ups on a futex into something that the main loop can poll. It also owns the word that
 * tells recorders of our death; the robust list stays in memory that no target can write. */
static void *relay_wakeups(void *data)
{
    static _Thread_local struct robust_list entry;
    static _Thread_local struct robust_list_head head;
    Arena *arena = data;
    ArenaHeader *header = arena->header;
    entry.next = &head.list;
    head = (struct robust_list_head){
        {&entry}, (long)((uintptr_t)&header->supervisor - (uintptr_t)&entry), NULL};
    syscall(SYS_set_robust_list, &head, sizeof head);
    uint32_t seen = __atomic_load_n(&header->wakeups, __ATOMIC_SEQ_CST);
    arena->relay_tid = (uint32_t)gettid();
    __atomic_store_n(&header->supervisor, arena->relay_tid, __ATOMIC_SEQ_CST);
    arena_wake(&header->supervisor);
    while (!__atomic_load_n(&arena->closing, __ATOMIC_SEQ_CST)) {
        syscall(SYS_futex, &header->wakeups, FUTEX_WAIT, seen, NULL);
        seen = __atomic_load_n(&header->wakeups, __ATOMIC_SEQ_CST);
        eventfd_write(probes_wakeup_fd(), 1);
    }
    return NULL;
}

static bool start_relay(Arena *arena)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, RELAY_STACK);
    const bool started = probes_wakeup_fd() >= 0 &&
                         pthread_create(&arena->relay, &attributes, relay_wakeups, arena) == 0;
    pthread_attr_destroy(&attributes);
    while (started && !__atomic_load_n(&arena->header->supervisor, __ATOMIC_SEQ_CST))
        syscall(SYS_futex, &arena->header->supervisor, FUTEX_WAIT, 0, NULL);
    return started;
}

/* The seals keep a target from shrinking the file under us. */
bool arena_share(Arena *arena, int memfd)
{
    const size_t used = arena->header->used;
    arena->shared = ftruncate(memfd, (off_t)arena->capacity) == 0 &&
                    fcntl(memfd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_SEAL) == 0 &&
                    pwrite(memfd, arena->header, used, 0) == (ssize_t)used &&
                    mmap(arena->header, arena->capacity, PROT_READ | PROT_WRITE,
                         MAP_SHARED | MAP_FIXED, memfd, 0) != MAP_FAILED &&
                    madvise(arena->header, arena->capacity, MADV_DONTDUMP) == 0 &&
                    start_relay(arena);
    if (arena->shared && proc_can_spare(memfd))
        arena->memfd = memfd;
    else
        close(memfd);
    return arena->shared;
}

Arena *arena_new_shared(void)
{
    Arena *arena = g_queue_pop_tail(&idle_arenas);
    if (arena || !(arena = arena_new()))
        return arena;
    const int memfd = memfd_create(IMAGE_NAME, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (memfd >= 0 && arena_share(arena, memfd) && arena->memfd >= 0)
        return arena;
    arena_free(arena);
    return NULL;
}

bool arena_is_mapped(const Arena *arena)
{
    return arena->memfd >= 0 &&
           (flock(arena->memfd, LOCK_EX | LOCK_NB) != 0 || flock(arena->memfd, LOCK_UN) != 0);
}

/* Not if a target has written where it had no business to. */
static bool is_reusable(const Arena *arena)
{
    struct stat file;
    return arena->is_flocked && arena->memfd >= 0 && idle_arenas.length < MOST_IDLE &&
           arena->header->supervisor == arena->relay_tid && fstat(arena->memfd, &file) == 0 &&
           (size_t)file.st_blocks * S_BLKSIZE <= REUSED_UP_TO && !arena_is_mapped(arena);
}

void arena_free(Arena *arena)
{
    if (is_reusable(arena)) {
        empty(arena);
        g_queue_push_tail(&idle_arenas, arena);
        return;
    }
    if (arena->shared) {
        __atomic_store_n(&arena->closing, true, __ATOMIC_SEQ_CST);
        __atomic_add_fetch(&arena->header->wakeups, 1, __ATOMIC_SEQ_CST);
        arena_wake(&arena->header->wakeups);
        pthread_join(arena->relay, NULL);
    }
    if (arena->memfd >= 0)
        close(arena->memfd);
    munmap(arena->header, arena->capacity);
    g_free(arena);
}

static void *locate(void *arena, Piece piece)
{
    return arena_at(arena, piece, 0);
}

Piece arena_take(Arena *arena, size_t size)
{
    const Piece piece = pieces_take(arena->header, size, locate, arena);
    if (piece)
        memset(locate(arena, piece), 0, piece_size(piece));
    return piece;
}

void arena_give(Arena *arena, Piece piece)
{
    void *memory = locate(arena, piece);
    if (memory && piece_size(piece) >= PAGE_ALIGNED_FROM)
        madvise(memory, piece_size(piece), arena->shared ? MADV_REMOVE : MADV_DONTNEED);
    if (memory)
        pieces_give(arena->header, piece, memory);
}
