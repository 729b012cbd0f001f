// The C++ library's locks, which call neither init nor destroy.
#include "shape.h"

#include <mutex>
#include <shared_mutex>
#include <thread>

namespace
{

struct alignas(128) Account {
    std::mutex outer, inner;
    long balance = 0;
};

template <typename Step> long run_pair(long rounds, Step step)
{
    Account first, second;
    const auto work = [&](Account *account) {
        for (long round = 0; round < rounds; round++)
            step(*account, round);
    };
    std::thread one(work, &first), other(work, &second);
    one.join();
    other.join();
    return first.balance + second.balance;
}

long guards(long rounds)
{
    return run_pair(rounds, [](Account &account, long) {
        const std::lock_guard outer(account.outer);
        const std::unique_lock inner(account.inner);
        account.balance++;
    });
}

// Both orders are safe here, as scoped_lock only tries the second lock.
long scoped(long rounds)
{
    return run_pair(rounds, [](Account &account, long round) {
        const std::scoped_lock both(round % 2 ? account.outer : account.inner,
                                    round % 2 ? account.inner : account.outer);
        account.balance++;
    });
}

long shared(long rounds)
{
    constexpr long reads_per_write = 1000;
    std::shared_mutex table;
    return run_pair(rounds, [&](Account &account, long round) {
        if (round % reads_per_write == 0) {
            const std::unique_lock writing(table);
            account.balance++;
        } else {
            const std::shared_lock reading(table);
            const std::lock_guard own(account.inner);
            account.balance++;
        }
    });
}

} // namespace

int main(int argc, char **argv)
{
    static const Shape shapes[] = {
        {"cxx-guards", guards}, {"cxx-scoped", scoped}, {"cxx-shared", shared}, {nullptr, nullptr}};
    return run_shape(shapes, argc, argv);
}
