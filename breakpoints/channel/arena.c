#include "breakpoints/channel/arena.h"

#include "breakpoints/probes.h"
#include "breakpoints/recorder/image_layout.h"
#include "tracee/proc.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <sched.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { SMALLEST_PIECE = 64, PUNCH_FROM = 64 << 10, RELAY_STACK = 128 << 10 };

enum { MOST_IDLE = 32, REUSED_UP_TO = 256 << 10 };

static GPtrArray *all_arenas;
static GQueue idle_arenas = G_QUEUE_INIT;

const GPtrArray *arenas(void)
{
    if (!all_arenas)
        all_arenas = g_ptr_array_new();
    return all_arenas;
}

/* Only address space, but a limit on that or on file size has to leave room for the rest. */
static size_t largest_capacity(void)
{
    struct rlimit space, file;
    getrlimit(RLIMIT_AS, &space);
    getrlimit(RLIMIT_FSIZE, &file);
    return MIN(MIN(4ULL << 30, space.rlim_cur / 32), file.rlim_cur) / PAGE_BYTES * PAGE_BYTES;
}

Arena *arena_new(void)
{
    const size_t capacity = largest_capacity();
    void *memory = mmap(NULL, capacity, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED)
        return NULL;
    Arena *arena = g_new(Arena, 1);
    *arena = (Arena){
        .header = memory,
        .capacity = capacity,
        .used = sizeof(ArenaHeader),
        .channels = g_ptr_array_new(),
        .drained = 1,
        .memfd = -1,
    };
    arena->header->sequence = arena->drained;
    g_ptr_array_add((GPtrArray *)arenas(), arena);
    return arena;
}

int probes_wakeup_fd(void)
{
    static int fd = -1;
    if (fd < 0)
        fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    return fd;
}

void arena_wake(uint32_t *word)
{
    syscall(SYS_futex, word, FUTEX_WAKE, INT_MAX);
}

/* Turns the bell, a futex, into something that the main loop can poll. It also owns the word that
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
    arena->shared = ftruncate(memfd, (off_t)arena->capacity) == 0 &&
                    fcntl(memfd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_SEAL) == 0 &&
                    pwrite(memfd, arena->header, arena->used, 0) == (ssize_t)arena->used &&
                    mmap(arena->header, arena->capacity, PROT_READ | PROT_WRITE,
                         MAP_SHARED | MAP_FIXED, memfd, 0) != MAP_FAILED &&
                    madvise(arena->header, arena->capacity, MADV_DONTDUMP) == 0 &&
                    start_relay(arena);
    return arena->shared;
}

Arena *arena_new_shared(void)
{
    Arena *arena = g_queue_pop_tail(&idle_arenas);
    if (arena) {
        g_ptr_array_add(all_arenas, arena);
        return arena;
    }
    if (!(arena = arena_new()))
        return NULL;
    arena->memfd = memfd_create(IMAGE_NAME, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (proc_can_spare(arena->memfd) && arena_share(arena, arena->memfd))
        return arena;
    arena_free(arena);
    return NULL;
}

static size_t whole_pages(size_t size)
{
    return (size + PAGE_BYTES - 1) / PAGE_BYTES * PAGE_BYTES;
}

/* Not if a target has written where it had no business to. */
static bool is_reusable(const Arena *arena)
{
    struct stat file;
    return arena->shared && arena->memfd >= 0 && !arena->may_stay_mapped &&
           arena->used <= REUSED_UP_TO && idle_arenas.length < MOST_IDLE &&
           arena->header->supervisor == arena->relay_tid && fstat(arena->memfd, &file) == 0 &&
           (size_t)file.st_blocks * S_BLKSIZE <= whole_pages(MAX(arena->dirty, arena->used));
}

static void keep_for_reuse(Arena *arena)
{
    arena->dirty = whole_pages(MAX(arena->dirty, arena->used));
    arena->used = sizeof *arena->header;
    arena->header->sequence = arena->drained = 1;
    arena->header->listening = false;
    g_queue_push_tail(&idle_arenas, arena);
}

void arena_free(Arena *arena)
{
    g_ptr_array_remove(all_arenas, arena);
    for (int size_class = 0; size_class < SIZE_CLASSES; size_class++)
        g_clear_pointer(&arena->spare[size_class], g_array_unref);
    if (is_reusable(arena)) {
        keep_for_reuse(arena);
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
    g_ptr_array_unref(arena->channels);
    g_free(arena);
}

Piece arena_take(Arena *arena, size_t size)
{
    const guint size_class = g_bit_storage(MAX(size, SMALLEST_PIECE) - 1);
    if (size_class >= SIZE_CLASSES)
        return (Piece){0};
    size = (size_t)1 << size_class;
    GArray *spare = arena->spare[size_class];
    if (spare && spare->len > 0) {
        const Piece piece = g_array_index(spare, Piece, spare->len - 1);
        g_array_set_size(spare, spare->len - 1);
        return piece;
    }
    const size_t alignment = size >= PUNCH_FROM ? PAGE_BYTES : SMALLEST_PIECE;
    const size_t offset = (arena->used + alignment - 1) / alignment * alignment;
    if (offset + size > arena->capacity)
        return (Piece){0};
    arena->used = offset + size;
    if (offset < arena->dirty)
        memset(arena_at(arena, (Piece){offset, size}), 0, MIN(size, arena->dirty - offset));
    return (Piece){offset, size};
}

void arena_give(Arena *arena, Piece piece)
{
    if (!piece.size)
        return;
    if (piece.size < PUNCH_FROM || madvise(arena_at(arena, piece), piece.size, MADV_REMOVE) != 0)
        memset(arena_at(arena, piece), 0, piece.size);
    GArray **spare = &arena->spare[g_bit_storage(piece.size - 1)];
    if (!*spare)
        *spare = g_array_new(false, false, sizeof(Piece));
    g_array_append_val(*spare, piece);
}
