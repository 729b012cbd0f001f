/* The parent holds a file lock while it waits for a child that wants the same lock.
 * Expected: deadlock detected
 * Report names: lock_spool run_helper
 * Variants: flock posix ofd
 * Except core: unproven; a core lacks descriptors and other processes
 */
#include "../case.h"

#include <sys/file.h>

static int command; /* for fcntl; 0 selects flock */

static void lock_spool(void)
{
    struct flock whole = {.l_type = F_WRLCK};
    int spool = open("spool", O_RDWR | O_CREAT, 0600);
    CHECK((command ? fcntl(spool, command, &whole) : flock(spool, LOCK_EX)) == 0);
}

static void run_helper(void)
{
    finish_child(start_child(lock_spool));
}

int main(int argc, char **argv)
{
    (void)argc;
    if (variant_is(argv, "posix"))
        command = F_SETLKW;
    if (variant_is(argv, "ofd"))
        command = F_OFD_SETLKW;
    lock_spool();
    run_helper();
}
