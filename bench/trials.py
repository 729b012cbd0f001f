"""Timing jobs whose reports are checked, so that a run which finds nothing gives no figure."""
import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from measure import MEMORY_POLL_SECONDS, Job, Medians, NoFigure, Run, run
from sections import MIB, figure, milliseconds, ratio

Check = Callable[[Run], bool]

ENOUGH_POLLS = 10
ENOUGH_SECONDS = 0.5


@dataclass(frozen=True)
class Trial:
    job: Job
    check: Check = lambda result: True


def says(pattern: str, times: int) -> Check:
    expression = re.compile(pattern.encode(), re.MULTILINE)
    return lambda result: len(expression.findall(result.output + result.errors)) == times


def reports(kind: str, times: int) -> Check:
    return says(f"^dlwatch: {kind} detected", times)


def json_lines(result: Run) -> list[bytes]:
    """The workload prints its checksum to the same file."""
    return [line for line in result.output.splitlines() if line.startswith(b"{")]


def in_json(kind: str, times: int) -> Check:
    return lambda result: [json.loads(row)["kind"] for row in json_lines(result)] == [kind] * times


class Results:
    """The median time and the peak memory of each trial."""

    def __init__(self, trials: Mapping[str, Trial], runs: int, whole_tree: bool = True) -> None:
        self.whole_tree = whole_tree
        self.probed: dict[str, Run] = {}
        unusable: dict[str, NoFigure] = {}
        for name, trial in trials.items():
            try:
                # Polling disturbs the clock, so memory is read on a run that is not timed.
                self.probed[name] = run(trial.job, watch_memory=True)
            except NoFigure as reason:
                unusable[name] = reason
        self.times = Medians({name: trials[name].job for name in self.probed}, runs, ENOUGH_SECONDS)
        self.times.failures.update(unusable)
        for name, timed in self.times.runs.items():
            if not all(map(trials[name].check, [self.probed[name], *timed])):
                self.times.failures[name] = NoFigure("failed: wrong finding")

    def time(self, name: str) -> str:
        return milliseconds(self.times, name)

    def ratio(self, name: str, base: str) -> str:
        return ratio(self.times, name, base)

    def memory(self, name: str) -> str:
        """A brief run may grow after the last poll."""
        brief = self.times[name] < ENOUGH_POLLS * MEMORY_POLL_SECONDS
        probed = self.probed[name]
        peak = probed.peak_bytes if self.whole_tree else probed.own_peak_bytes
        return "≥" * brief + figure(peak / MIB, " MiB") if peak else "too brief"

    def cost(self, name: str) -> str:
        return f"{self.time(name)}, {self.memory(name)}"

    def relative_cost(self, name: str, base: str) -> str:
        return f"{self.ratio(name, base)}, {self.memory(name)}"
