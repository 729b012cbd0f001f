# A thread lets go of a lock inside its `with` statement, and then waits for a second lock, whose
# holder waits for the first. A third thread has that one, and releases it in time.
# Expected: no deadlock detected
import threading
import time

first, second = threading.Lock(), threading.Lock()
is_free, is_borrowed = threading.Event(), threading.Event()
all_ready = threading.Barrier(2)


def lend():
    with first:
        first.release()
        is_free.set()
        all_ready.wait()
        with second:
            pass
        first.acquire()


def borrow():
    is_free.wait()
    first.acquire()
    is_borrowed.set()
    time.sleep(0.8)
    first.release()


threading.Thread(target=lend).start()
threading.Thread(target=borrow).start()
with second:
    is_borrowed.wait()
    all_ready.wait()
    with first:
        print("done")
