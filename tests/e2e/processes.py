"""What /proc says about the processes that a test started."""
import contextlib
import ctypes
import os
import signal
import time
import zlib
from pathlib import Path

PR_SET_CHILD_SUBREAPER = 36
SLEEP_CALLS = {"x86_64": ("35", "230"), "aarch64": ("101", "115")}  # nanosleep, clock_nanosleep
MOVING_CALLS = {"running", "-1", *SLEEP_CALLS[os.uname().machine]}


def read(path: str) -> str:
    """Empty once the process has gone."""
    try:
        return Path("/proc", path).read_text(errors="replace")
    except (FileNotFoundError, ProcessLookupError):
        return ""


def status_field(task: int | str, name: str) -> str:
    lines = read(f"{task}/status").split("\n")
    return next((line.split()[1] for line in lines if line.startswith(f"{name}:")), "")


def live_threads(pid: int) -> list[str]:
    try:
        tasks = [f"{pid}/task/{tid}" for tid in os.listdir(f"/proc/{pid}/task")]
    except (FileNotFoundError, ProcessLookupError):
        return []
    return [task for task in tasks if status_field(task, "State") not in ("", "Z", "X")]


def states(pid: int) -> set[str]:
    return {status_field(task, "State") for task in live_threads(pid)}


def is_traced(pid: int) -> bool:
    return any(status_field(task, "TracerPid") not in ("", "0") for task in live_threads(pid))


def descendants(ancestor: int) -> list[int]:
    """Those still alive, parents first."""
    children: dict[str, list[int]] = {}
    for name in filter(str.isdigit, os.listdir("/proc")):
        if fields := read(f"{name}/stat").rpartition(")")[2].split():
            children.setdefault(fields[1], []).append(int(name))
    family = [ancestor]
    for pid in family:
        family += children.pop(str(pid), [])
    return [pid for pid in family[1:] if live_threads(pid)]


def named(pids: list[int], name: str) -> int:
    (pid,) = (each for each in pids if read(f"{each}/comm") == f"{name}\n")
    return pid


def blocked_calls(root: int) -> tuple[set[str], int]:
    """The calls that a tree's threads are blocked in, and how many threads run or sleep instead."""
    calls = [(task, read(f"{task}/syscall").split() or ["running"])
             for pid in [root, *descendants(root)] for task in live_threads(pid)]
    blocked = {f"{task} {call}" for task, call in calls if call[0] not in MOVING_CALLS}
    return blocked, len(calls) - len(blocked)


def mappings(pid: int) -> list[list[str]]:
    return [line.split() for line in read(f"{pid}/maps").splitlines()]


def shares_memory(watcher: int, target: int) -> bool:
    """Whether the target maps an arena of that dlwatch."""
    ours, theirs = ({fields[4] for fields in mappings(pid) if "/memfd:dlwatch" in fields}
                    for pid in (watcher, target))
    return bool(ours & theirs)


def code(pid: int) -> dict[str, int]:
    """Checksums of the executable memory of the program and its libraries."""
    found = {}
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        for span, permissions, *_, path in mappings(pid):
            if "x" in permissions and os.path.isfile(path):
                start, end = (int(address, 16) for address in span.split("-"))
                found[f"{path} {span}"] = zlib.crc32(os.pread(memory.fileno(), end - start, start))
    return found


def adopt_orphans() -> None:
    """Keep daemons and survivors among our descendants, where a test can see and end them."""
    if ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0):
        raise OSError("cannot become a subreaper")


def kill_descendants() -> None:
    while alive := descendants(os.getpid()):
        for pid in alive:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        time.sleep(0.005)


def reap_orphans() -> None:
    with contextlib.suppress(ChildProcessError):
        while True:
            os.wait()
