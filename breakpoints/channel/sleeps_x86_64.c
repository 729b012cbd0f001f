/* How long a thread has been in a call whose timeout a restart would begin again. The recorder has
 * no clock, so the time counts from when the supervisor first saw the call. */
#include "base/each.h"
#include "breakpoints/channel/channel.h"

#include <sys/syscall.h>

/* libc's own frames are smaller than this, and a signal handler's start lower. */
enum { WRAPPER_STACK = 512 };

void probes_note_sleeps(void)
{
    EACH_POINTER (const Arena, arena, arenas())
        EACH_POINTER (const Channel, channel, arena->channels) {
            EACH_POINTER (ThreadProbes, track, channel->tracks) {
                const uint64_t serial =
                    __atomic_load_n(&track_state(track)->sleep.serial, __ATOMIC_ACQUIRE);
                if (serial != track->sleep_serial)
                    track->sleep_seen_us = g_get_monotonic_time();
                track->sleep_serial = serial;
            }
        }
}

static bool is_hooked(uint64_t number)
{
    return number == SYS_epoll_wait || number == SYS_epoll_pwait || number == SYS_rt_sigtimedwait;
}

int64_t probes_time_asleep(const ThreadProbes *track, pid_t tid)
{
    const TimedSleep sleep = track_state(track)->sleep;
    MachineState machine;
    const bool is_in_it =
        sleep.serial && sleep.serial == track->sleep_serial && machine_read(tid, &machine) &&
        is_hooked(machine.orig_rax) &&
        address_within(sleep.sp, address_of(machine.rsp), WRAPPER_STACK) &&
        target_read_u64(channel_target(track->channel), sleep.sp) == sleep.return_address;
    return is_in_it ? g_get_monotonic_time() - track->sleep_seen_us : 0;
}
