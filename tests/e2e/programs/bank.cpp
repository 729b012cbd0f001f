/* Heap objects deadlock on their std::mutex members. */
#include "../../cases/case.h"

#include <memory>
#include <mutex>
#include <thread>

class Account
{
  public:
    void transfer(Account &to, long amount);

  private:
    long balance = 100;
    std::mutex mu;
};

__attribute__((noinline)) void Account::transfer(Account &to, long amount)
{
    std::lock_guard<std::mutex> mine(mu); // holds
    meet(2);
    std::lock_guard<std::mutex> theirs(to.mu); // waits
    balance -= amount;
    to.balance += amount;
}

int main()
{
    auto alice = std::make_unique<Account>(), bob = std::make_unique<Account>();
    std::thread pay([&] { alice->transfer(*bob, 5); }), refund([&] { bob->transfer(*alice, 5); });
    pay.join();
    refund.join();
}
