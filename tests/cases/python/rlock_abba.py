# The polling thread holds link_lock and wants lease_lock; the renewing thread holds
# lease_lock and wants link_lock.
# Expected: deadlock detected
# Report names: Subscriber.link_lock Subscriber.lease_lock on_link_error send_renewal renewer
# Report omits: _PyEval_EvalFrameDefault _bootstrap
# Summary: on_link_error send_renewal
import threading


class Subscriber:
    def __init__(self):
        self.link_lock = threading.RLock()
        self.lease_lock = threading.RLock()
        self.both_inside = threading.Barrier(2)

    def on_link_error(self):
        with self.lease_lock:  # waits
            pass

    def poll(self):
        with self.link_lock:  # holds
            self.both_inside.wait()
            self.on_link_error()

    def send_renewal(self):
        with self.link_lock:  # waits
            pass

    def renew(self):
        with self.lease_lock:  # holds
            self.both_inside.wait()
            self.send_renewal()


subscriber = Subscriber()
threading.Thread(target=subscriber.renew, name="renewer").start()
subscriber.poll()
