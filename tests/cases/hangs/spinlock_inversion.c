/* Two threads take two spinlocks in opposite orders and each gets its first one. Both then spin
 * for ever in user space without making a system call.
 * Expected: deadlock detected
 * Report names: rx_ring_lock buffer_pool_lock refill_ring shrink_pool
 * Moving threads: 2
 * Except none look core: explained; memory does not record a spinlock's owner
 */
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

static pthread_spinlock_t rx_ring_lock, buffer_pool_lock;
static atomic_int holders;
static int ring_buffers = 8, pool_buffers = 8;

static void meet_other_holder(void)
{
    atomic_fetch_add(&holders, 1);
    while (atomic_load(&holders) < 2)
        usleep(1000);
}

static void *refill_ring(void *arg)
{
    pthread_spin_lock(&rx_ring_lock);
    meet_other_holder();
    pthread_spin_lock(&buffer_pool_lock);
    pool_buffers--;
    ring_buffers++;
    pthread_spin_unlock(&buffer_pool_lock);
    pthread_spin_unlock(&rx_ring_lock);
    return arg;
}

static void shrink_pool(void)
{
    pthread_spin_lock(&buffer_pool_lock);
    meet_other_holder();
    pthread_spin_lock(&rx_ring_lock);
    pool_buffers = ring_buffers / 2;
    pthread_spin_unlock(&rx_ring_lock);
    pthread_spin_unlock(&buffer_pool_lock);
}

int main(void)
{
    pthread_t receiver;
    pthread_spin_init(&rx_ring_lock, PTHREAD_PROCESS_PRIVATE);
    pthread_spin_init(&buffer_pool_lock, PTHREAD_PROCESS_PRIVATE);
    pthread_create(&receiver, NULL, refill_ring, NULL);
    shrink_pool();
    return pthread_join(receiver, NULL);
}
