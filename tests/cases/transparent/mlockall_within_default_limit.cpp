/* An ordinary user's C++ program locks its memory under the usual limit of 8 MiB. The kernel counts
 * all that is mapped, and the libraries leave little of it for dlwatch.
 * Expected: no deadlock detected
 */
#include "../case.h"

#include <iostream>
#include <sys/resource.h>

int main()
{
    constexpr rlim_t usual = 8 << 20;
    constexpr uid_t nobody = 65534;
    rlimit limit{};
    CHECK(getrlimit(RLIMIT_MEMLOCK, &limit) == 0);
    limit.rlim_cur = std::min(usual, limit.rlim_max);
    CHECK(setrlimit(RLIMIT_MEMLOCK, &limit) == 0);
    CHECK(getuid() != 0 || setuid(nobody) == 0);
    std::cout << (mlockall(MCL_CURRENT | MCL_FUTURE) == 0 ? "locked" : strerror(errno)) << '\n';
}
