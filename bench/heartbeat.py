"""Attaching to heartbeat.c, and reading what it felt."""
import ctypes
import json
import mmap
import signal
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from measure import LIMIT_SECONDS, Job, NoFigure, await_exit, note_peaks, run, serving, started
from sections import FINDING_STATUS
from workloads import Bench

POLL_SECONDS = 0.002
WINDOW_SECONDS = 0.2


class Gauges(ctypes.Structure):
    _fields_ = [(name, ctypes.c_int64)
                for name in ("rounds", "longest_beat_ns", "patched_at_ns", "invert")]


@dataclass(frozen=True)
class Visit:
    """One attach and detach. Times are in seconds."""
    attach: float
    detach: float
    native_pause: float
    attach_pause: float
    watched_pause: float
    detach_pause: float
    watched_slowdown: float
    later_slowdown: float
    peak_bytes: int


def wait_until(condition: Callable[[], object], failure: str) -> None:
    deadline = time.monotonic() + LIMIT_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            raise NoFigure(f"failed: {failure}")
        time.sleep(POLL_SECONDS)


@dataclass(frozen=True)
class Heartbeat:
    pid: int
    gauges: Gauges

    def take_pause(self) -> float:
        """The longest since the last call. A pause is known only once a beat has followed it."""
        rounds = self.gauges.rounds
        wait_until(lambda: self.gauges.rounds != rounds, "the target stands still")
        longest: int = self.gauges.longest_beat_ns
        self.gauges.longest_beat_ns = 0
        return longest / 1e9

    def speed(self) -> float:
        start, before = time.perf_counter(), self.gauges.rounds
        time.sleep(WINDOW_SECONDS)
        rounds: int = self.gauges.rounds - before
        if not rounds:
            raise NoFigure("failed: the target stands still")
        return rounds / (time.perf_counter() - start)

    def pause_under_gdb(self) -> float:
        self.take_pause()
        run(Job(["gdb", "-nx", "-batch", "-p", str(self.pid)]))
        return self.take_pause()

    def visit(self, dlwatch: str) -> Visit:
        peaks: dict[int, int] = {}
        self.take_pause()
        native_speed, native_pause = self.speed(), self.take_pause()
        with tempfile.NamedTemporaryFile() as report:
            findings = Path(report.name)
            began_ns = time.monotonic_ns()
            with started([dlwatch, "--json", report.name, "--watch", "-p", str(self.pid)]) as tool:
                wait_until(lambda: self.gauges.patched_at_ns or tool.poll() is not None, "no probe")
                if tool.returncode is not None:
                    raise NoFigure(f"failed: status {tool.returncode}")
                attach = (self.gauges.patched_at_ns - began_ns) / 1e9
                time.sleep(WINDOW_SECONDS / 4)  # the first calls from each site ask for help
                attach_pause = self.take_pause()
                watched_speed, watched_pause = self.speed(), self.take_pause()
                self.gauges.invert = 1
                wait_until(lambda: findings.read_bytes().endswith(b"\n"), "no finding")
                note_peaks(tool.pid, peaks)
                self.take_pause()
                began = time.perf_counter()
                tool.send_signal(signal.SIGINT)
                await_exit(tool.pid, None)
                detach = time.perf_counter() - began
            kinds = [json.loads(line)["kind"] for line in findings.read_bytes().splitlines()]
        if tool.returncode != FINDING_STATUS or kinds != ["potential-deadlock"]:
            raise NoFigure("failed: wrong finding")
        detach_pause = self.take_pause()
        return Visit(attach, detach, native_pause, attach_pause, watched_pause, detach_pause,
                     native_speed / watched_speed, native_speed / self.speed(), peaks[tool.pid])


@contextmanager
def beating(bench: Bench, idle_threads: int) -> Iterator[Heartbeat]:
    with tempfile.NamedTemporaryFile() as shared:
        shared.truncate(ctypes.sizeof(Gauges))
        gauges = Gauges.from_buffer(mmap.mmap(shared.fileno(), 0))
        command = [bench.program("heartbeat.c"), str(idle_threads), shared.name]
        with serving(command) as service:
            yield Heartbeat(service.pid, gauges)
