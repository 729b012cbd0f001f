"""The section for --contention."""
import json
import statistics
import time
from functools import partial

from measure import Job, Medians, NoFigure, cpu_share, run, started
from sections import figure, ratio, table
from workloads import SPEED_SHAPES, Bench


def accuracy(bench: Bench) -> str:
    command = [bench.dlwatch, "--contention", "--json=-", "--", bench.program("slow_holder.c"),
               str(round(max(1000, 4000 * bench.size)))]
    ratios = []
    for _ in range(bench.runs):
        truth, report = run(Job(command)).output.splitlines()
        locks = json.loads(report)["locks"]
        if not locks:
            raise NoFigure("failed: no lock")
        ratios.append(locks[0]["waited_ms"] / int(truth))
    return f"{statistics.median(ratios):.3f}x"


def own_cpu(bench: Bench) -> str:
    with started([bench.program("slow_holder.c"), "600000"]) as target, \
            started([bench.dlwatch, "--contention=1h", "-p", str(target.pid)]) as sampler:
        time.sleep(1)  # the first rounds load unwind tables
        return figure(100 * cpu_share(sampler, max(1, 5 * bench.size)), "%")


def slowdown(bench: Bench, name: str) -> str:
    (shape,) = (shape for shape in SPEED_SHAPES if shape.name == name)
    native = bench.job("native", shape, max(10, round(10 * shape.rounds * bench.size)))
    sampled = Job([bench.dlwatch, "--probe=none", "--contention", "--", *native.command])
    return ratio(Medians({"native": native, "sampled": sampled}, bench.runs), "sampled", "native")


def contention(bench: Bench) -> None:
    """The accuracy and the cost of --contention"""
    table("The targets are a time waited within 10% of the truth, and a cost under 2%.",
          ["Measure", "Result"],
          [["Time waited, against the program's own clocks", partial(accuracy, bench)],
           ["dlwatch's share of a core, with `-p`", partial(own_cpu, bench)],
           *([f"Run time of `{name}` with `--probe=none`", partial(slowdown, bench, name)]
             for name in ("flat", "contended"))])
