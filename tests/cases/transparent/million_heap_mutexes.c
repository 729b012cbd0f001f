/* Nests each of 1,000,000 live heap mutexes under one parent lock. Every acquisition is a new
 * lock and a new edge, so a stop per edge, a fixed table or a linear search is fatal.
 * Expected: no deadlock detected
 * Exit: 0
 * Except trap: skipped; too many lock calls to trap each one
 */
#define _GNU_SOURCE
#include <err.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#define CHECK(ok) ((ok) ? (void)0 : errx(1, "line %d: %s", __LINE__, #ok))
enum { NODES = 1000000, THREADS = 2 };

struct node {
    pthread_mutex_t lock;
    long value;
};

static pthread_mutex_t parent_lock = PTHREAD_MUTEX_INITIALIZER;
static struct node *nodes[NODES];

static void *populate(void *first)
{
    for (intptr_t i = (intptr_t)first; i < NODES; i += THREADS) {
        struct node *node = malloc(sizeof *node);
        CHECK(node && pthread_mutex_init(&node->lock, NULL) == 0);
        CHECK(pthread_mutex_lock(&parent_lock) == 0);
        CHECK(pthread_mutex_lock(&node->lock) == 0);
        node->value = i;
        nodes[i] = node;
        pthread_mutex_unlock(&node->lock);
        pthread_mutex_unlock(&parent_lock);
    }
    return NULL;
}

int main(void)
{
    pthread_t threads[THREADS];
    long sum = 0;
    for (intptr_t t = 0; t < THREADS; t++)
        CHECK(pthread_create(&threads[t], NULL, populate, (void *)t) == 0);
    for (int t = 0; t < THREADS; t++)
        CHECK(pthread_join(threads[t], NULL) == 0);
    for (int i = 0; i < NODES; i++) {
        sum += nodes[i]->value;
        CHECK(pthread_mutex_destroy(&nodes[i]->lock) == 0);
        free(nodes[i]);
    }
    CHECK(sum == (long)NODES * (NODES - 1) / 2);
    printf("%d mutexes, sum %ld\n", NODES, sum);
    return 0;
}
