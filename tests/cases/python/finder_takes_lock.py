# A finder, run under the global import lock, takes a lock under which another thread imports.
# Expected: deadlock detected
# Report names: index_lock find_spec refresh
# Report matches: the import lock
import sys
import threading

index_lock = threading.Lock()
both_inside = threading.Barrier(2)


class Index:
    def find_spec(self, name, path, target=None):
        both_inside.wait()
        with index_lock:
            return None


def refresh():
    with index_lock:
        both_inside.wait()
        __import__("another_module")


sys.meta_path.append(Index())
threading.Thread(target=__import__, args=("some_module",)).start()
refresh()
