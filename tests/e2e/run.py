#!/usr/bin/env python3
"""Run the black-box tests of dlwatch.

DLWATCH names the binary (default: build/dlwatch). DLWATCH_TEST_FULL=1 raises the repeat counts.
"""
import argparse
import multiprocessing
import os
import re
import sys
import time
import unittest
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path

sys.dont_write_bytecode = True
TESTS: dict[str, unittest.TestCase] = {}


def flatten(suite: unittest.TestSuite) -> Iterator[unittest.TestCase]:
    for test in suite:
        if isinstance(test, unittest.TestSuite):
            yield from flatten(test)
        else:
            yield test


def short_name(test: unittest.TestCase) -> str:
    module, *_, method = test.id().split(".")
    return f"{module.removeprefix('test_')}.{method.removeprefix('test_')}"


def matches(name: str, pattern: str) -> bool:
    return bool(re.search(".*".join(map(re.escape, pattern.split("*"))), name))


def run_one(name: str) -> tuple[str, str, str, float]:
    """Return the name, the outcome, what to print about it, and the seconds taken."""
    test, result, began = TESTS[name], unittest.TestResult(), time.monotonic()
    test.run(result)
    seconds = time.monotonic() - began
    if not result.wasSuccessful():
        traces = [trace for _, trace in result.errors + result.failures]
        return name, "failed", "\n".join(["", *traces, getattr(test, "transcript", "")]), seconds
    if result.skipped:
        return name, "skipped", f": {result.skipped[0][1]}", seconds
    return name, "passed", "", seconds


def run_all(jobs: int, verbose: bool) -> tuple[int, int]:
    """Return how many of TESTS passed and how many failed."""
    outcomes: Counter[str] = Counter()
    failed = []
    with ProcessPoolExecutor(jobs, multiprocessing.get_context("fork")) as pool:
        for future in as_completed([pool.submit(run_one, name) for name in TESTS]):
            name, outcome, detail, seconds = future.result()
            outcomes[outcome] += 1
            if outcome == "failed":
                failed.append(name)
            if detail or verbose:
                print(f"{outcome.upper()} {name} ({seconds:.1f} s){detail}", flush=True)
    for name in sorted(failed):
        print(f"failed: {name}")
    if outcomes["skipped"]:
        print(f"{outcomes['skipped']} skipped")
    return outcomes["passed"], len(failed)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-j", dest="jobs", type=int, default=2 * len(os.sched_getaffinity(0)),
                        help="tests to run at once")
    parser.add_argument("-l", "--list", action="store_true", help="print the tests' names")
    parser.add_argument("-v", "--verbose", action="store_true", help="print passes too")
    parser.add_argument("--folder", default=Path(__file__).parent, help="where the tests are")
    parser.add_argument("patterns", nargs="*", metavar="PATTERN",
                        help="part of a test's name; * stands for anything")
    return parser.parse_args()


def main() -> int:
    arguments = parse_arguments()
    for test in flatten(unittest.defaultTestLoader.discover(str(arguments.folder))):
        name = short_name(test)
        broken_module = type(test).__module__ == "unittest.loader"
        if broken_module or any(matches(name, each) for each in arguments.patterns or [""]):
            TESTS[name] = test
    if arguments.list:
        print("\n".join(TESTS))
        return 0
    passed, failed = run_all(arguments.jobs, arguments.verbose)
    print(f"{passed} passed, {failed} failed")
    return int(bool(failed) or not TESTS)


if __name__ == "__main__":
    sys.exit(main())
