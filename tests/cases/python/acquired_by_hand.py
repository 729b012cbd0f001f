# Locks that acquire() has taken show no owner, but no thread is left to release them.
# Expected: deadlock detected
# Report names: shared[0] shared[1] move_left move_right
# Report matches: A Lock records no owner
import threading


def move_left(source, target, both_inside):
    source.acquire()
    both_inside.wait()
    target.acquire()
    target.release()
    source.release()


def move_right(source, target, both_inside):
    target.acquire()
    both_inside.wait()
    source.acquire()
    source.release()
    target.release()


def main():
    shared = threading.Lock(), threading.Lock(), threading.Barrier(2)
    threads = [threading.Thread(target=move, args=shared) for move in (move_left, move_right)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


main()
