/* A signal arrives while localtime_r holds the C library's private time zone lock, and the
 * handler calls localtime_r too, so the thread waits for itself.
 * Expected: deadlock detected
 * Report names: on_rotate_signal current_hour write_heartbeat
 */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

static volatile sig_atomic_t rotated_at, heartbeat_at;

static int current_hour(void)
{
    struct tm fields;
    time_t now = time(NULL);
    return localtime_r(&now, &fields) ? fields.tm_hour : -1;
}

static void on_rotate_signal(int signo)
{
    (void)signo;
    rotated_at = current_hour();
}

static void *write_heartbeat(void *arg)
{
    heartbeat_at = current_hour();
    return arg;
}

int main(void)
{
    /* The zone file is a pipe with one byte in it. Once that byte is gone, the
     * reader is known to be inside localtime_r with the lock held. */
    int zone[2], unread = 1;
    char zone_path[64];
    if (pipe(zone) != 0 || write(zone[1], "T", 1) != 1)
        return 2;
    snprintf(zone_path, sizeof zone_path, ":/proc/self/fd/%d", zone[0]);
    setenv("TZ", zone_path, 1);
    signal(SIGUSR1, on_rotate_signal);

    pthread_t logger;
    pthread_create(&logger, NULL, write_heartbeat, NULL);
    while (ioctl(zone[0], FIONREAD, &unread) == 0 && unread > 0)
        usleep(1000);
    pthread_kill(logger, SIGUSR1);
    close(zone[1]); /* the interrupted read would now finish by itself */
    pthread_join(logger, NULL);
    return 0;
}
