"""Thread and process pools that compress blocks."""
import zlib
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor


def packed_size(count: int) -> int:
    return len(zlib.compress(repr(list(range(count))).encode()))


if __name__ == "__main__":
    for kind in ThreadPoolExecutor, ProcessPoolExecutor:
        with kind(4) as pool:
            print(sum(pool.map(packed_size, range(2000))))
