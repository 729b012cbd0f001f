/* Only the main thread ever nests the two locks, in both orders. The other thread takes them one
 * at a time, so it never holds one while waiting for the other.
 * Expected: no deadlock detected
 * Options: --cycles=concurrent
 */
#include <pthread.h>

static pthread_mutex_t document_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t history_lock = PTHREAD_MUTEX_INITIALIZER;
static int characters, undo_steps;

static void type_character(void)
{
    pthread_mutex_lock(&document_lock);
    pthread_mutex_lock(&history_lock);
    characters++;
    undo_steps++;
    pthread_mutex_unlock(&history_lock);
    pthread_mutex_unlock(&document_lock);
}

static void undo_last(void)
{
    pthread_mutex_lock(&history_lock);
    pthread_mutex_lock(&document_lock);
    undo_steps--;
    characters--;
    pthread_mutex_unlock(&document_lock);
    pthread_mutex_unlock(&history_lock);
}

static void *update_status_bar(void *arg)
{
    int *shown = arg;
    pthread_mutex_lock(&document_lock);
    shown[0] = characters;
    pthread_mutex_unlock(&document_lock);
    pthread_mutex_lock(&history_lock);
    shown[1] = undo_steps;
    pthread_mutex_unlock(&history_lock);
    return NULL;
}

int main(void)
{
    int shown[2];
    pthread_t status_bar;
    pthread_create(&status_bar, NULL, update_status_bar, shown);
    type_character();
    undo_last();
    pthread_join(status_bar, NULL);
    return characters;
}
