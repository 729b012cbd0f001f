/* On a cache miss the lookup asks for the write lock while it still holds the read lock, so the
 * thread waits for the last reader to leave, which is itself.
 * Expected: deadlock detected
 * Report names: glyph_cache_lock store_glyph glyph_width
 */
#include <pthread.h>

static pthread_rwlock_t glyph_cache_lock = PTHREAD_RWLOCK_INITIALIZER;
static int widths[128] = {['a'] = 7, ['b'] = 8};

static void store_glyph(int code, int width)
{
    pthread_rwlock_wrlock(&glyph_cache_lock);
    widths[code] = width;
    pthread_rwlock_unlock(&glyph_cache_lock);
}

static int glyph_width(int code)
{
    pthread_rwlock_rdlock(&glyph_cache_lock);
    if (widths[code] == 0)
        store_glyph(code, 9);
    int width = widths[code];
    pthread_rwlock_unlock(&glyph_cache_lock);
    return width;
}

int main(void)
{
    int line_width = 0;
    for (const char *letter = "abc"; *letter; letter++)
        line_width += glyph_width(*letter);
    return line_width != 24;
}
