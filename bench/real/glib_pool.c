/* A GThreadPool hashes blocks and hands the results back through a GAsyncQueue. */
#include <glib.h>

enum { JOBS = 20000 };

static void hash_block(void *size, void *results)
{
    g_autofree guchar *block = g_malloc0(GPOINTER_TO_SIZE(size));
    g_async_queue_push(results,
                       g_compute_checksum_for_data(G_CHECKSUM_MD5, block, GPOINTER_TO_SIZE(size)));
}

int main(void)
{
    g_autoptr(GAsyncQueue) results = g_async_queue_new();
    GThreadPool *pool = g_thread_pool_new(hash_block, results, 4, FALSE, NULL);
    guint sum = 0;
    for (gsize size = 1; size <= JOBS; size++)
        g_thread_pool_push(pool, GSIZE_TO_POINTER(size), NULL);
    for (int i = 0; i < JOBS; i++) {
        g_autofree char *digest = g_async_queue_pop(results);
        sum += g_str_hash(digest);
    }
    g_thread_pool_free(pool, FALSE, TRUE);
    g_print("%u\n", sum);
    return 0;
}
