# A thread is joined under a lock that it needs, while another thread keeps running.
# Expected: deadlock detected
# Report names: Service.state_lock stop flush flusher
# Report matches: Hint: release Service.state_lock before joining
import threading


class Service:
    def __init__(self):
        self.state_lock = threading.Lock()
        self.stopping = threading.Event()
        self.flusher = threading.Thread(target=self.flush, name="flusher")

    def flush(self):
        self.stopping.wait()
        with self.state_lock:
            pass

    def stop(self):
        with self.state_lock:
            self.stopping.set()
            self.flusher.join()


threading.Thread(target=threading.Event().wait, args=(1000,), daemon=True).start()
service = Service()
service.flusher.start()
service.stop()
