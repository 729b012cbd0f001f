/* A made-up interpreter of any version, whose one thread waits for a lock that it holds. The input
 * picks the version, and then damages words: some at once, and some while they are being read. */
#include "arch/arch.h"
#include "base/each.h"
#include "runtimes/python/builds.h"
#include "tests/fuzz/targets.h"

#include <pthread.h>
#include <string.h>
#include <unistd.h>

enum { BASE = 0x100000, SIZE = 64 << 10, CONTROL_BLOCK_BYTES = 2304, MOST_DAMAGE = 64 };
enum { HAS_FRAMES, HAS_NO_FRAMES, HAS_OWNER, HAS_NAME, HAS_HOLD, IS_BEHIND_GIL, IS_REFUSED };

typedef struct {
    Target target;
    uint8_t bytes[SIZE];
    size_t used, build;
    GArray *written; /* the offsets that matter */
    Input *input;
    unsigned damage_left;
    uint64_t string_type, semaphore, gil_condition;
} Heap;

#define AT(field) table[PY_##field][heap->build].offset

static uint64_t allocate(Heap *heap, size_t size)
{
    heap->used += size;
    g_assert_cmpuint(heap->used, <=, SIZE);
    return BASE + heap->used - size;
}

static void put_bytes(Heap *heap, uint64_t address, const void *from, size_t size)
{
    memcpy(heap->bytes + (address - BASE), from, size);
    g_array_append_vals(heap->written, &(size_t){address - BASE}, 1);
}

static void put(Heap *heap, uint64_t object, int offset, uint64_t value)
{
    put_bytes(heap, object + (uint64_t)offset, &value, value > UINT32_MAX ? 8 : 4);
}

static uint64_t new_c_string(Heap *heap, const char *text)
{
    const uint64_t start = allocate(heap, 32);
    put_bytes(heap, start, text, strlen(text));
    return start;
}

static uint64_t new_type(Heap *heap, const char *name, unsigned flag_bit)
{
    const uint64_t type = allocate(heap, 320);
    put(heap, type, AT(TYPE_NAME), new_c_string(heap, name));
    put(heap, type, AT(TYPE_FLAGS), 1U << flag_bit);
    put(heap, type, AT(TYPE_BASE), 0);
    return type;
}

static uint64_t new_object(Heap *heap, uint64_t type, uint64_t first_word)
{
    const uint64_t object = allocate(heap, 256);
    put(heap, object, AT(OBJECT_TYPE), type);
    put(heap, object, AT(OBJECT_BODY), first_word);
    return object;
}

static uint64_t new_string(Heap *heap, const char *text)
{
    const uint64_t string = new_object(heap, heap->string_type, strlen(text));
    put(heap, string, AT(STRING_STATE), (1U | 8 | 16) << AT(STRING_KIND_BIT));
    put_bytes(heap, string + (uint64_t)AT(STRING_ASCII_DATA), text, strlen(text));
    return string;
}

static uint64_t new_bytes(Heap *heap, const char *data, size_t size)
{
    const uint64_t bytes = new_object(heap, new_type(heap, "bytes", 27), size);
    put_bytes(heap, bytes + (uint64_t)AT(BYTES_DATA), data, size);
    return bytes;
}

static uint64_t new_globals(Heap *heap, uint64_t lock)
{
    const uint64_t dict = new_object(heap, new_type(heap, "dict", 29), 0),
                   keys = allocate(heap, 128);
    put(heap, dict, AT(DICT_KEYS), keys);
    put(heap, dict, AT(DICT_VALUES), 0);
    put(heap, keys, AT(KEYS_SIZE), builds[heap->build].minor < 11 ? 8 : 3);
    put(heap, keys, AT(KEYS_COUNT), 2);
    put(heap, keys, AT(KEYS_INDICES) + 16, new_string(heap, "__name__"));
    put(heap, keys, AT(KEYS_INDICES) + 24, new_string(heap, "__main__"));
    put(heap, keys, AT(KEYS_INDICES) + 40, new_string(heap, "guard"));
    put(heap, keys, AT(KEYS_INDICES) + 48, lock);
    return dict;
}

static uint64_t new_code(Heap *heap)
{
    const uint64_t code = new_object(heap, new_type(heap, "code", 0), 0);
    const uint64_t locals = new_object(heap, new_type(heap, "tuple", 26), 1);
    put(heap, locals, AT(TUPLE_ITEMS), new_string(heap, "self"));
    put(heap, code, AT(CODE_LOCAL_NAMES), locals);
    put(heap, code, AT(CODE_NAME), new_string(heap, "work"));
    put(heap, code, AT(CODE_FILE), new_string(heap, "/work.py"));
    put(heap, code, AT(CODE_LINES), new_bytes(heap, "\xef\x02\xef\x02", 4));
    put(heap, code, AT(CODE_FIRST_LINE), 7);
    put(heap, code, AT(CODE_STACK_SIZE), 3);
    if (AT(CODE_HANDLERS))
        put(heap, code, AT(CODE_HANDLERS), new_bytes(heap, "\x80\x08\x0a\x03", 4));
    return code;
}

/* It is inside `with guard:`, and calls the lock again. */
static uint64_t new_frame(Heap *heap, uint64_t previous, uint64_t lock)
{
    const uint64_t frame = allocate(heap, 512), code = new_code(heap);
    const uint64_t method = new_object(heap, new_type(heap, "builtin_function_or_method", 0), 0);
    const uint64_t definition = allocate(heap, 32), copies = allocate(heap, 32);
    put(heap, definition, 0, new_c_string(heap, "__exit__"));
    put(heap, method, AT(BUILTIN_DEFINITION), definition);
    put(heap, method, AT(BUILTIN_SELF), lock);
    put(heap, frame, AT(FRAME_PREVIOUS), previous);
    put(heap, frame, AT(FRAME_CODE), code);
    put(heap, frame, AT(FRAME_GLOBALS), new_globals(heap, lock));
    put(heap, frame, AT(FRAME_LOCALS), method);
    put(heap, frame, AT(FRAME_LOCALS) + 8, method);
    put(heap, frame, AT(FRAME_INSTRUCTION),
        AT(FRAME_BLOCKS) ? 2 : code + (uint64_t)AT(CODE_INSTRUCTIONS) + 2);
    put(heap, copies, 8, code + (uint64_t)AT(CODE_INSTRUCTIONS));
    if (AT(CODE_COPIES))
        put(heap, code, AT(CODE_COPIES), copies);
    if (AT(FRAME_BLOCKS)) {
        put(heap, frame, AT(FRAME_BLOCK_COUNT), 1);
        put(heap, frame, AT(FRAME_BLOCKS) + 8, 1);
    }
    return frame;
}

static void add_runtime(Heap *heap)
{
    const uint64_t runtime = allocate(heap, 2048), interpreter = allocate(heap, 12 << 10);
    const uint64_t state = allocate(heap, 256), record = allocate(heap, 32);
    const uint64_t gil =
        AT(RUNTIME_GIL) ? runtime + (uint64_t)AT(RUNTIME_GIL) : allocate(heap, 128);
    if (builds[heap->build].minor >= 13) {
        put_bytes(heap, runtime, "xdebugpy", 8);
        put(heap, runtime, 16, builds[heap->build].free_threaded);
    }
    for (int field = 0; field < PYTHON_FIELD_COUNT; field++)
        if (table[field][heap->build].published_at)
            put(heap, runtime, table[field][heap->build].published_at,
                (uint64_t)table[field][heap->build].offset);
    heap->string_type = new_type(heap, "str", 28);
    heap->semaphore = allocate(heap, 32);
    heap->gil_condition = gil + (uint64_t)AT(GIL_CONDITION);
    const uint64_t lock = new_object(heap, new_type(heap, "_thread.lock", 0), heap->semaphore);
    const uint64_t frame = new_frame(heap, new_frame(heap, 0, lock), lock);
    put(heap, runtime, AT(RUNTIME_INTERPRETERS), interpreter);
    put(heap, interpreter, AT(INTERPRETER_NEXT), 0);
    put(heap, interpreter, AT(INTERPRETER_THREADS), state);
    if (AT(INTERPRETER_GIL))
        put(heap, interpreter, AT(INTERPRETER_GIL), gil);
    put(heap, gil, AT(GIL_HOLDER), state);
    put(heap, gil, AT(GIL_LOCKED), 1);
    put(heap, state, AT(THREAD_NEXT), 0);
    put(heap, state, AT(THREAD_INTERPRETER), interpreter);
    put(heap, state, AT(THREAD_IDENT), pthread_self());
    put(heap, record, AT(CFRAME_FRAME), frame);
    put(heap, state, AT(THREAD_FRAME) ?: AT(THREAD_CFRAME), AT(THREAD_FRAME) ? frame : record);
}

static size_t pick_place(const Heap *heap)
{
    return g_array_index(heap->written, size_t, input_number(heap->input, 2) % heap->written->len);
}

/* A copy of another field is what makes loops, and objects of the wrong type. */
static void damage(Heap *heap)
{
    uint64_t value = 0;
    const unsigned sort = input_below(heap->input, 4);
    if (sort < 2)
        memcpy(&value, heap->bytes + pick_place(heap), sizeof value);
    else
        value = input_number(heap->input, sort == 2 ? 1 : 8);
    memcpy(heap->bytes + pick_place(heap), &value, sizeof value);
}

static size_t read_heap(Target *target, Address from, void *to, size_t size)
{
    Heap *heap = (Heap *)target;
    const uint64_t start = address_value(from), self = pthread_self();
    if (heap->damage_left > 0 && heap->input->left > 0) {
        heap->damage_left--;
        damage(heap);
    }
    /* The thread is this one, so its control block is read where it is. */
    if (start < self + CONTROL_BLOCK_BYTES && start + size > self && size <= PAGE_BYTES) {
        const uint64_t first = MAX(start, self),
                       end = MIN(start + size, self + CONTROL_BLOCK_BYTES);
        memset(to, 0, size);
        memcpy((char *)to + (first - start), (const char *)self + (first - self), end - first);
        return size;
    }
    size = start - BASE < SIZE ? MIN(size, BASE + SIZE - start) : 0;
    if (size)
        memcpy(to, heap->bytes + (start - BASE), size);
    return size;
}

static Outcomes ask_everything(Python *python, const Heap *heap)
{
    const pid_t tid = gettid();
    Wait lock = {OBJECT_SEMAPHORE, .address = address_of(heap->semaphore),
                 .futex_word = address_of(heap->semaphore)};
    Wait gil = {OBJECT_CONDVAR, .address = address_of(heap->gil_condition), .timed = true};
    python_decode(python, tid, &lock);
    python_decode(python, tid, &gil);
    g_autofree char *name = lock.python.is_decoded ? python_object_name(python, &lock) : NULL;
    g_autofree char *thread_name = python_thread_name(python, tid);
    const Trace *hold = python_hold_trace(python, tid, lock.address);
    python_reread_thread(python, tid);
    g_autoptr(GArray) none = g_array_new(false, false, sizeof(LiveFrame));
    const Trace *stack = python_trace(python, tid, none);
    g_assert_cmpuint(stack->count, <=, 2UL * UNWIND_DEPTH);
    g_assert_true(lock.owner >= 0 && gil.owner >= 0 && python_gil_holder(python) >= 0);
    g_assert_cmpuint(lock.barrier.arrived, <=, lock.barrier.capacity);
    for (size_t i = 0; i < stack->count; i++)
        g_assert_true(stack->frames[i].signal ||
                      (stack->frames[i].function && stack->frames[i].line >= 0));
    return OUTCOME(stack->count ? HAS_FRAMES : HAS_NO_FRAMES) |
           (lock.owner == tid ? OUTCOME(HAS_OWNER) : 0) | (hold ? OUTCOME(HAS_HOLD) : 0) |
           (g_strcmp0(name, "guard") == 0 ? OUTCOME(HAS_NAME) : 0) |
           (gil.owner == tid ? OUTCOME(IS_BEHIND_GIL) : 0);
}

static void list_nothing(Target *target G_GNUC_UNUSED, GArray *mappings G_GNUC_UNUSED)
{
}

static Outcomes run(Input *input)
{
    static const TargetOps ops = {.read = read_heap, .list_mappings = list_nothing};
    g_autoptr(GArray) written = g_array_new(false, false, sizeof(size_t));
    g_autofree Heap *heap = g_new0(Heap, 1);
    heap->target.ops = &ops;
    heap->build = input_below(input, G_N_ELEMENTS(builds));
    heap->written = written;
    heap->input = input;
    add_runtime(heap);
    const unsigned at_once = input_below(input, 2) ? input_below(input, MOST_DAMAGE) : 0;
    for (unsigned i = 0; i < at_once; i++)
        damage(heap);
    heap->damage_left = input_below(input, 8);
    g_autoptr(Layout) layout = layout_new(&heap->target);
    g_autoptr(Python) python = python_open_at(
        layout, address_of(BASE), 0x03000000 | (uint32_t)builds[heap->build].minor << 16, 1);
    const Outcomes outcomes = ask_everything(python, heap);
    g_clear_pointer(&heap->target.mappings, g_array_unref);
    return python_refusal(python) ? OUTCOME(IS_REFUSED) : outcomes;
}

static void add_seeds(GPtrArray *seeds)
{
    seed_noise(seeds, 100, 400);
}

const FuzzTarget fuzz_python = {
    .name = "python",
    .run = run,
    .add_seeds = add_seeds,
    .expected = OUTCOME(IS_REFUSED + 1) - 1,
    .rounds = 5000,
};
