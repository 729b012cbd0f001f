"""Two threads deadlock beside an idle pool. The argument is the size of the pool."""
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

orders, stock = threading.Lock(), threading.Lock()
both_inside = threading.Barrier(2)


def nest(first: threading.Lock, second: threading.Lock) -> None:
    with first:
        both_inside.wait()
        with second:
            pass


workers = int(sys.argv[1])
all_started = threading.Barrier(workers)
pool = ThreadPoolExecutor(workers)
for task in [pool.submit(all_started.wait) for _ in range(workers)]:
    task.result()
threading.Thread(target=nest, args=(orders, stock)).start()
threading.Thread(target=nest, args=(stock, orders)).start()
time.sleep(0.2)
print("ready", flush=True)
time.sleep(3600)
