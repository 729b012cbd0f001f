# One thread imports a module under a lock. Another is running that module, which takes the lock.
# Expected: deadlock detected
# Report names: registry_lock load_plugins slow_plugin register
# Report matches: the import of slow_plugin
import importlib.machinery
import sys
import threading

registry_lock = threading.Lock()
both_inside = threading.Barrier(2)


def register():
    both_inside.wait()
    with registry_lock:
        pass


class Plugins:
    def find_spec(self, name, path, target=None):
        return importlib.machinery.ModuleSpec(name, self) if name == "slow_plugin" else None

    def create_module(self, spec):
        return None

    def exec_module(self, module):
        register()


def load_plugins():
    with registry_lock:
        both_inside.wait()
        __import__("slow_plugin")


sys.meta_path.append(Plugins())
threading.Thread(target=__import__, args=("slow_plugin",)).start()
load_plugins()
