// One thread that keeps taking new pairs of locks, new sets of them, or very many at once.
#include "shape.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <mutex>
#include <random>
#include <vector>

namespace
{

struct Cell {
    std::mutex lock;
    long value = 0;
};

// Transfers between random pairs of 100,000 accounts, in index order. Nearly every pair is new.
long accounts(long rounds)
{
    std::vector<Cell> all(100000);
    std::mt19937 random; // NOLINT(cert-msc32-c,cert-msc51-cpp): each run must be the same
    for (long round = 0; round < rounds; round++) {
        const size_t from = random() % all.size(), to = random() % all.size();
        if (from == to)
            continue;
        const std::lock_guard lower(all[std::min(from, to)].lock);
        const std::lock_guard higher(all[std::max(from, to)].lock);
        all[from].value--;
        all[to].value++;
    }
    return all[0].value;
}

// Each transaction takes up to 8 of 64 stripes in order: endless sets, but only 2,016 pairs.
long stripes(long rounds)
{
    constexpr int count = 64, keys = 8;
    static std::array<std::mutex, count> all;
    long sum = 0;
    for (long round = 0; round < rounds; round++) {
        uint64_t set = 0;
        for (int key = 0; key < keys; key++)
            set |= uint64_t{1} << random() % count;
        for (int i = 0; i < count; i++)
            if (set >> i & 1)
                all[i].lock();
        sum += static_cast<long>(set & 1);
        for (int i = count; i--;)
            if (set >> i & 1)
                all[i].unlock();
    }
    return sum;
}

// A table with a bucket for each round is resized 20 times, with every bucket locked.
long buckets(long rounds)
{
    constexpr int resizes = 20;
    std::vector<std::mutex> all(rounds);
    for (int resize = 0; resize < resizes; resize++) {
        for (std::mutex &bucket : all)
            bucket.lock();
        for (std::mutex &bucket : all)
            bucket.unlock();
    }
    return rounds;
}

} // namespace

int main(int argc, char **argv)
{
    static const Shape shapes[] = {
        {"accounts", accounts}, {"stripes", stripes}, {"buckets", buckets}, {nullptr, nullptr}};
    return run_shape(shapes, argc, argv);
}
