# A process is joined before the queue that it has filled is read.
# Expected: deadlock detected
# Report names: collect QueueFeederThread pipe
# Report matches: drain\s+the\s+queue\s+before\s+join
# Except core: skipped; a core holds one process
import multiprocessing


def produce(results):
    results.put("x" * (1 << 20))


def collect():
    context = multiprocessing.get_context("fork")
    results = context.Queue()
    producer = context.Process(target=produce, args=(results,))
    producer.start()
    producer.join()
    return results.get()


collect()
