"""The section for Python."""
import os
from functools import partial

from measure import Job, Medians, serving
from sections import FINDING_STATUS, Cell, milliseconds, ratio, table
from workloads import SOURCES, Bench


def row(bench: Bench, threads: int) -> list[Cell]:
    interpreter = os.environ.get("DLWATCH_TEST_PYTHON", "/usr/bin/python3")
    with serving([interpreter, str(SOURCES / "hung_service.py"), str(threads)]) as service:
        pid = str(service.pid)
        times = Medians({"dlwatch": Job([bench.dlwatch, "-p", pid], FINDING_STATUS),
                         "py-spy": Job(["py-spy", "dump", "--pid", pid]),
                         "pystack": Job(["pystack", "remote", pid])}, bench.runs)
    return [f"{threads:,}", *(partial(milliseconds, times, tool) for tool in times.runs),
            partial(ratio, times, "dlwatch", "py-spy"), partial(ratio, times, "dlwatch", "pystack")]


def python(bench: Bench) -> None:
    """`-p` on a hung Python, against py-spy and pystack where they are on the PATH"""
    table("The targets are at most 2x the time of `py-spy dump`, and 0.5x of `pystack remote`.",
          ["Idle threads", "dlwatch", "py-spy", "pystack", "Time against py-spy",
           "Time against pystack"],
          (row(bench, max(1, round(threads * bench.size))) for threads in (4, 100, 1000)))
