/* A row callback takes a lock that another thread holds while it calls SQLite. */
#include <pthread.h>
#include <sqlite3.h>

static pthread_mutex_t cache_lock = PTHREAD_MUTEX_INITIALIZER;
static sqlite3 *db;
static pthread_barrier_t both;

static int on_row(void *unused, int count, char **values, char **names)
{
    pthread_barrier_wait(&both);
    pthread_mutex_lock(&cache_lock);
    pthread_mutex_unlock(&cache_lock);
    return 0;
}

static void *refresh(void *arg)
{
    pthread_mutex_lock(&cache_lock);
    pthread_barrier_wait(&both);
    sqlite3_exec(db, "select 2", NULL, NULL, NULL);
    pthread_mutex_unlock(&cache_lock);
    return arg;
}

int main(void)
{
    pthread_t refresher;
    pthread_barrier_init(&both, NULL, 2);
    sqlite3_open(":memory:", &db);
    pthread_create(&refresher, NULL, refresh, NULL);
    sqlite3_exec(db, "select 1", on_row, NULL, NULL);
    pthread_join(refresher, NULL);
}
