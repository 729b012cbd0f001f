/* Frees and reallocates objects holding a std::mutex, which never calls pthread_mutex_init or
 * destroy, and each generation uses the opposite order. Identifying locks by address invents an
 * inversion.
 * Expected: no deadlock detected
 * Exit: 0
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <err.h>
#include <memory>
#include <mutex>
#include <pthread.h>
#include <stdio.h>
#include <thread>

#define CHECK(ok) ((ok) ? (void)0 : errx(1, "line %d: %s", __LINE__, #ok))
constexpr int generations = 200;

struct Account {
    std::mutex lock;
    long balance = 100;
};

struct Pair {
    Account left, right;
};

static void transfer(Account &from, Account &to)
{
    for (int i = 0; i < 10; i++) {
        std::lock_guard<std::mutex> first(from.lock);
        std::lock_guard<std::mutex> second(to.lock);
        from.balance--;
        to.balance++;
    }
}

int main()
{
    for (int generation = 0; generation < generations; generation++) {
        auto pair = std::make_unique<Pair>();
        Account &from = generation % 2 ? pair->left : pair->right;
        Account &to = generation % 2 ? pair->right : pair->left;
        std::thread helper([&] { transfer(from, to); });
        transfer(from, to);
        helper.join();
        CHECK(from.balance == 80 && to.balance == 120);
    }
    printf("%d generations of accounts balanced\n", generations);
    return 0;
}
