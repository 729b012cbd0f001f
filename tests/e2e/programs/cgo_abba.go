// Two goroutines deadlock on pthread mutexes in C.
package main

/*
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

static pthread_mutex_t cache_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t index_lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_int inside;

__attribute__((noinline)) static void lock_both(int reversed)
{
	pthread_mutex_lock(reversed ? &index_lock : &cache_lock);
	for (inside++; inside < 2;)
		usleep(1000);
	pthread_mutex_lock(reversed ? &cache_lock : &index_lock);
	inside--;
}
*/
import "C"

func main() {
	go func() { C.lock_both(1) }()
	C.lock_both(0)
}
