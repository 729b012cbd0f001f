# Every worker of a pool waits for a task that only the pool could run. Ctrl-C could end the wait,
# so it is not proven.
# Expected: timeout
# Variants: 1 3
# Options: --timeout 3
# Report names: render_page Future
# Report matches: (?s)"pages_.*Hint: a task waits for another task
# Summary: render_page
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

workers = int(sys.argv[1])
all_busy = threading.Barrier(workers)


def render_page():
    all_busy.wait()
    return pool.submit(str, "header").result()


with ThreadPoolExecutor(workers, thread_name_prefix="pages") as pool:
    for page in [pool.submit(render_page) for _ in range(workers)]:
        page.result()
