/* A reader sits in fgets holding its stream's stdio lock. The only thread that can finish the
 * line first calls fflush(NULL), which needs every stream's lock.
 * Expected: deadlock detected
 * Report names: flush_reports read_commands
 * Except core: unproven; a core lacks descriptors
 */
#include <pthread.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

static void *read_commands(void *console)
{
    char line[64];
    while (fgets(line, sizeof line, console))
        continue;
    return NULL;
}

static void flush_reports(void)
{
    if (fflush(NULL) != 0)
        perror("flush");
}

int main(void)
{
    int console[2], unread = 1;
    pthread_t reader;
    if (pipe(console) != 0 || write(console[1], "qu", 2) != 2)
        return 2;
    FILE *stream = fdopen(console[0], "r");
    if (!stream)
        return 2;
    pthread_create(&reader, NULL, read_commands, stream);

    /* Once the half line is consumed the reader is inside fgets. */
    while (ioctl(console[0], FIONREAD, &unread) == 0 && unread > 0)
        usleep(1000);
    flush_reports();
    if (write(console[1], "it\n", 3) != 3)
        return 2;
    close(console[1]);
    return pthread_join(reader, NULL);
}
