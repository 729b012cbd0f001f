# Threads that compute take turns at the GIL, which is no stall.
# Expected: no deadlock detected
# Options: --stall 1s
import threading
import time


def compute():
    end = time.monotonic() + 1.5
    while time.monotonic() < end:
        sum(range(100))


for _ in range(6):
    threading.Thread(target=compute).start()
print("started")
