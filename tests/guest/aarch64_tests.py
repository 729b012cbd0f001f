"""Choose the tests for the aarch64 guest, and build their programs outside it or run them in it.

Usage: aarch64_tests.py build [quick | suite | PATTERN...]
       aarch64_tests.py run SHARE SHARES
"""
import json
import os
import re
import subprocess
import sys
import unittest
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from unittest import mock

sys.dont_write_bytecode = True
HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
CHOSEN = ROOT / "chosen.json"
sys.path.insert(0, str(ROOT / "tests" / "e2e"))
import harness  # noqa: E402
import run  # noqa: E402


def listed(keyword):
    lines = [line.split() for line in (HERE / "aarch64-tests.txt").read_text().splitlines()]
    return [words[1] for words in lines if words and words[0] == keyword]


def load(modules):
    suite = unittest.defaultTestLoader.loadTestsFromNames([f"test_{name}" for name in modules])
    return {run.short_name(test): test for test in run.flatten(suite)}


def choose(arguments):
    def among(name, patterns):
        return any(run.matches(name, pattern) for pattern in patterns)

    everything = listed("run") + listed("quick")
    wanted = {(): everything, ("quick",): listed("quick"), ("suite",): []}.get(tuple(arguments))
    wanted = arguments if wanted is None else wanted
    tests = load(sorted({pattern.split(".")[0] for pattern in everything}))
    left_out = listed("omit")
    return {name: test for name, test in tests.items()
            if among(name, wanted) and not among(name, left_out)}


def skip_instead(*_, **__):
    raise unittest.SkipTest


def build_programs_of(name):
    """Go through a test without running dlwatch, until it needs a result or another command."""
    harness.Run.__init__ = skip_instead
    harness.EndToEnd.dlwatch = harness.EndToEnd.expect = mock.Mock()
    _, _, detail, _ = run.run_one(name)
    return f"{name}{detail}" if "in compile_or_explain" in detail else ""


def build(arguments):
    probes = ["auto", "trap"] if arguments in ([], ["suite"]) else []
    if probes:
        subprocess.run(["make", "--silent", "-C", ROOT / "tests", "CC=gcc"], check=True)
    run.TESTS.update(choose(arguments))
    CHOSEN.write_text(json.dumps([probes, list(run.TESTS)]))
    with ProcessPoolExecutor(mp_context=get_context("fork")) as pool:
        failures = list(filter(None, pool.map(build_programs_of, run.TESTS)))
    print(*failures, sep="\n", end="")
    return int(bool(failures))


def run_suite(probe):
    """Return how many passed and how many failed."""
    done = subprocess.run([ROOT / "run_tests.sh", f"--probe={probe}"], stdout=subprocess.PIPE,
                          errors="replace")
    print(f"The 30 programs under --probe={probe}\n{done.stdout}", flush=True)
    counts = re.search(r"^(\d+) passed, (\d+) failed$", done.stdout, re.M)
    return (int(counts[1]), int(counts[2])) if counts else (0, 1)


def run_share(arguments):
    share, shares = map(int, arguments)
    probes, names = (chosen[share::shares] for chosen in json.loads(CHOSEN.read_text()))
    counts = [run_suite(probe) for probe in probes]
    tests = load({name.split(".")[0] for name in names})
    run.TESTS.update((name, tests[name]) for name in names)
    counts.append(run.run_all(len(os.sched_getaffinity(0)), verbose=True))
    passed, failed = map(sum, zip(*counts))
    print(f"Share {share}: {passed} passed, {failed} failed")
    return 0


if __name__ == "__main__":
    sys.exit({"build": build, "run": run_share}[sys.argv[1]](sys.argv[2:]))
