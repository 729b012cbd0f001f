/* Shutdown joins the encoder thread while holding roster_lock, which that thread needs to sign
 * off, so the join and the lock wait for each other.
 * Expected: deadlock detected
 * Report names: roster_lock stop_encoders sign_off
 */
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

static pthread_mutex_t roster_lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_int stopping;
static int encoders_on_duty = 1;

static void sign_off(void)
{
    pthread_mutex_lock(&roster_lock);
    encoders_on_duty--;
    pthread_mutex_unlock(&roster_lock);
}

static void *encoder_main(void *arg)
{
    while (!atomic_load(&stopping))
        usleep(1000);
    sign_off();
    return arg;
}

static void stop_encoders(pthread_t encoder)
{
    pthread_mutex_lock(&roster_lock);
    atomic_store(&stopping, 1);
    pthread_join(encoder, NULL);
    pthread_mutex_unlock(&roster_lock);
}

int main(void)
{
    pthread_t encoder;
    pthread_create(&encoder, NULL, encoder_main, NULL);
    stop_encoders(encoder);
    return encoders_on_duty;
}
