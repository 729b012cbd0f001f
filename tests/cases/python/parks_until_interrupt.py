# A healthy service has an idle pool, and a main thread that waits for Ctrl-C.
# Expected: no deadlock detected
import os
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

with ThreadPoolExecutor(4) as pool:
    print(sum(pool.map(abs, range(8))))
    subprocess.Popen(["sh", "-c", f"sleep 1.5; kill -INT {os.getpid()}"])
    try:
        threading.Event().wait()
    except KeyboardInterrupt:
        print("stopped")
