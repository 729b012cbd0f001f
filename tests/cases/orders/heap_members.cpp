/* Two heap objects are locked in both orders, and are gone by the time the cycle is reported.
 * Expected: potential deadlock detected
 * Report matches: Account::mu
 */
#include "../case.h"

#include <memory>
#include <mutex>

struct Account {
    long balance = 0;
    std::mutex mu;

    __attribute__((noinline)) void transfer(Account &to)
    {
        const std::lock_guard<std::mutex> mine(mu);
        const std::lock_guard<std::mutex> theirs(to.mu);
        balance--;
        to.balance++;
    }
};

int main()
{
    const auto first = std::make_unique<Account>(), second = std::make_unique<Account>();
    first->transfer(*second);
    second->transfer(*first);
}
