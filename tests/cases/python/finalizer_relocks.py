# The collector runs a __del__ while the pool's lock is held, and the __del__ returns its
# slot to the same pool.
# Expected: deadlock detected
# Report names: guard borrow __del__ give_back
# Report matches: Hint: the garbage collector can run __del__
import gc
import threading


class Pool:
    def __init__(self):
        self.guard = threading.Lock()
        self.free = [1, 2, 3]

    def borrow(self):
        with self.guard:  # holds
            gc.collect()  # stands for any allocation that starts a collection
            return Loan(self, self.free.pop())

    def give_back(self, slot):
        with self.guard:  # waits
            self.free.append(slot)


class Loan:
    def __init__(self, pool, slot):
        self.pool, self.slot, self.cycle = pool, slot, self

    def __del__(self):
        self.pool.give_back(self.slot)


gc.disable()
pool = Pool()
pool.borrow()
pool.borrow()
