# Two threads take two plain Locks in opposite orders, beside a heartbeat. The variants differ in
# how the program keeps and takes its locks.
# Expected: deadlock detected
# Variants: globals slots condition context_manager
# Report names: ledger_lock audit_lock post review poster reviewer
# Report matches: holding (Books.)?ledger_lock, taken at\n( +#. \w+ +lock_abba.py:\d+\n)+
# Summary: post review locked
import contextlib
import signal
import sys
import threading


class Books:
    __slots__ = ("ledger_lock", "audit_lock")


@contextlib.contextmanager
def locked(lock):
    with lock:
        yield


def post(first, second):
    with first():
        both_inside.wait()
        try:
            raise KeyError
        except KeyError:
            with contextlib.nullcontext(), second():
                pass


def review(first, second):
    with contextlib.nullcontext(), first():
        try:
            both_inside.wait()
            with second():
                pass
        finally:
            print("reviewed")


def beat():
    while not threading.Event().wait(1000):
        print("alive")


def ways_to_lock(variant):
    if variant == "slots":
        books.ledger_lock, books.audit_lock = threading.Lock(), threading.Lock()
        return lambda: books.ledger_lock, lambda: books.audit_lock
    global ledger_lock, audit_lock
    ledger_lock, audit_lock = threading.Lock(), threading.Lock()
    if variant == "condition":
        ledger_lock, audit_lock = threading.Condition(ledger_lock), threading.Condition(audit_lock)
    if variant == "context_manager":
        return lambda: locked(ledger_lock), lambda: locked(audit_lock)
    return lambda: ledger_lock, lambda: audit_lock


signal.signal(signal.SIGTERM, lambda *_: sys.exit())
books, both_inside = Books(), threading.Barrier(2)
ledger, audit = ways_to_lock(sys.argv[1])
threading.Thread(target=beat, daemon=True).start()
threading.Thread(target=post, args=(ledger, audit), name="poster").start()
threading.Thread(target=review, args=(audit, ledger), name="reviewer").start()
