/* A pool whose tasks each wait for another task of the same pool. */
#pragma once

#include "case.h"

#include <deque>
#include <future>

static std::mutex queue_mutex;
static std::deque<std::packaged_task<int()>> tasks;

static std::future<int> submit(int (*task)())
{
    const std::lock_guard<std::mutex> hold(queue_mutex);
    tasks.emplace_back(task);
    return tasks.back().get_future();
}

static void run_one_task()
{
    std::unique_lock<std::mutex> hold(queue_mutex);
    auto task = std::move(tasks.front());
    tasks.pop_front();
    hold.unlock();
    task();
}

static int index_album()
{
    return submit([] { return 12; }).get();
}

static std::future<int> start_starved_pool()
{
    enum { WORKERS = 3 };
    std::future<int> album;
    for (int i = 0; i < WORKERS; i++)
        album = submit(index_album);
    for (int i = 0; i < WORKERS; i++)
        start(run_one_task);
    return album;
}
