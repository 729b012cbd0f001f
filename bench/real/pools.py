"""Thread and process pools that compress blocks."""
import sys
import zlib
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor


def packed_size(count: int) -> int:
    return len(zlib.compress(repr(list(range(count))).encode()))


if __name__ == "__main__":
    size = int(sys.argv[1]) if len(sys.argv) > 1 else 1
    for kind in ThreadPoolExecutor, ProcessPoolExecutor:
        with kind(4) as pool:
            print(sum(pool.map(packed_size, list(range(2000)) * size)))
