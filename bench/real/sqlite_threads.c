/* Threads insert rows through one shared connection.
 * Usage: sqlite_threads [SIZE]
 */
#include <pthread.h>
#include <sqlite3.h>
#include <stdio.h>
#include <stdlib.h>

enum { THREADS = 2, ROWS = 200000 };

static long size = 1;

static void *insert_rows(void *database)
{
    sqlite3_stmt *insert;
    if (sqlite3_prepare_v2(database, "insert into t values (hex(?))", -1, &insert, NULL))
        abort();
    for (int row = 0; row < ROWS * size; row++) {
        sqlite3_bind_int(insert, 1, row);
        sqlite3_step(insert);
        sqlite3_reset(insert);
    }
    sqlite3_finalize(insert);
    return NULL;
}

int main(int argc, char **argv)
{
    if (argc > 1)
        size = strtol(argv[1], NULL, 10);
    sqlite3 *database;
    pthread_t threads[THREADS];
    if (sqlite3_open(":memory:", &database) ||
        sqlite3_exec(database, "create table t(s); create index i on t(s)", NULL, NULL, NULL))
        return 1;
    for (int i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, insert_rows, database);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    printf("%d\n", sqlite3_total_changes(database));
    return sqlite3_close(database);
}
