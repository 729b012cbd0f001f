# A thread holds a lock while another forks. In the child, nobody is left to release it.
# Expected: deadlock detected
# Variants: Lock RLock
# Report names: cache_lock look_up
# Report matches: Hint: fork copies a held lock
# Except core: skipped; a core does not show that its process was forked
import multiprocessing
import sys
import threading
import warnings

cache_lock = getattr(threading, sys.argv[1])()
holding, forked = threading.Event(), threading.Event()


def refresh():
    with cache_lock:
        holding.set()
        forked.wait()
    threading.Event().wait()


def look_up():
    with cache_lock:
        pass


warnings.simplefilter("ignore")
threading.Thread(target=refresh, daemon=True).start()
holding.wait()
child = multiprocessing.get_context("fork").Process(target=look_up)
child.start()
forked.set()
child.join()
