# The idle workers of a pool of processes line up at the semaphore of its queue, which is no stall.
# Expected: no deadlock detected
# Options: --stall 500ms
import multiprocessing
import time

with multiprocessing.get_context("fork").Pool(3) as pool:
    print(sum(pool.map(abs, range(9))))
    time.sleep(1.2)
