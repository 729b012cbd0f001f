/* One thread is initialising a function-local static and needs script_lock; the other holds
 * script_lock and waits on that static's hidden guard.
 * Expected: deadlock detected
 * Report names: script_lock default_theme read_theme_script run_script
 */
#include <atomic>
#include <mutex>
#include <string>
#include <thread>
#include <unistd.h>

static std::mutex script_lock;
static std::atomic<bool> script_running, theme_loading;

static std::string read_theme_script()
{
    theme_loading = true;
    std::lock_guard<std::mutex> hold(script_lock);
    return "dark";
}

static const std::string &default_theme()
{
    static const std::string theme = read_theme_script();
    return theme;
}

static void paint_window()
{
    while (!script_running)
        usleep(1000);
    default_theme();
}

static bool run_script()
{
    std::lock_guard<std::mutex> hold(script_lock);
    script_running = true;
    while (!theme_loading)
        usleep(1000);
    return !default_theme().empty();
}

int main()
{
    std::thread painter(paint_window);
    bool ok = run_script();
    painter.join();
    return !ok;
}
