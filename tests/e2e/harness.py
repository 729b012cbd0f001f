"""The base of every test: a scratch folder, commands run in it, and a transcript of them."""
import json
import os
import pwd
import re
import resource
import shlex
import shutil
import signal
import subprocess
import tempfile
import time
import unittest
from collections.abc import Callable
from pathlib import Path
from typing import Any

import processes
from building import ROOT

DLWATCH = Path(os.environ.get("DLWATCH", ROOT / "build" / "dlwatch")).resolve()
FULL = os.environ.get("DLWATCH_TEST_FULL", "0") not in ("", "0")
PATIENCE = float(os.environ.get("DLWATCH_TEST_PATIENCE", 300 if FULL else 60))  # seconds
PROBES = ("auto", "trap", "none")
FOUND, TIMED_OUT, REFUSED = 66, 124, 125
INHERITED = ("PATH", "HOME", "LD_LIBRARY_PATH", "ASAN_OPTIONS", "UBSAN_OPTIONS")
QUOTED_SOURCE = re.compile(r"^ +\d+ \| .*$", re.M)

Word = str | int | Path
Finding = dict[str, Any]


def repeats(quick: int, full: int) -> int:
    return full if FULL else quick


def for_each(*values: str) -> Callable[[Callable[..., None]], Any]:
    """Turn a method of one argument into a test for each value."""
    class Tests:
        def __init__(self, method: Callable[..., None]) -> None:
            self.method = method

        def __set_name__(self, owner: type, name: str) -> None:
            for value in values:
                add_test(owner, f"{name}_{value}", self.method, value)
    return Tests


def add_test(owner: type, name: str, method: Callable[..., None], *arguments: object) -> None:
    setattr(owner, re.sub(r"\W", "_", name), lambda self: method(self, *arguments))


def text_of(path: Path) -> str:
    return path.read_bytes().decode(errors="replace") if path.exists() else ""


def excerpt(text: str, most: int = 120) -> str:
    lines = [line[:400] for line in text.splitlines()]
    return "\n".join(lines[:most] + [f"({len(lines) - most} more lines)"] * (len(lines) > most))


class Run:
    """A command in a session of its own. Its streams and reports go to files in `files`."""

    def __init__(self, command: list[Word], files: Path, **options: Any) -> None:
        self.command, self.files = [str(word) for word in command], files
        with open(files / "stdout", "wb") as stdout, open(files / "stderr", "wb") as stderr:
            defaults = {"stdin": subprocess.DEVNULL, "stdout": stdout, "stderr": stderr}
            self.process = subprocess.Popen(self.command, start_new_session=True,
                                            **defaults | options)
        self.pid = self.process.pid

    @property
    def status(self) -> int | None:
        """Negative for death by a signal; None while it runs."""
        return self.process.poll()

    @property
    def stdout(self) -> str:
        return text_of(self.files / "stdout")

    @property
    def stderr(self) -> str:
        return text_of(self.files / "stderr")

    @property
    def report(self) -> str:
        return text_of(self.files / "report")

    @property
    def findings(self) -> list[Finding]:
        return [json.loads(line) for line in text_of(self.files / "json").split("\n")[:-1]]

    @property
    def kinds(self) -> list[str]:
        return [finding["kind"] for finding in self.findings]

    def tell(self, line: str) -> None:
        assert self.process.stdin
        self.process.stdin.write(f"{line}\n".encode())
        self.process.stdin.flush()

    def wait(self) -> "Run":
        """Close its input and wait for its end."""
        if self.process.stdin:
            self.process.stdin.close()
        try:
            self.process.wait(PATIENCE)
        except subprocess.TimeoutExpired:
            raise AssertionError(f"{self.command[0]} still runs after {PATIENCE:g} s") from None
        return self

    def describe(self) -> str:
        status = "still running" if self.status is None else self.status
        parts = [f"$ {shlex.join(self.command)}", f"status: {status}"]
        for name, most in ("stdout", 15), ("stderr", 120), ("report", 120), ("json", 5):
            if text := text_of(self.files / name):
                parts += [f"--- {name}", excerpt(text, most)]
        return "\n".join(parts).encode(errors="replace").decode() + "\n"


class EndToEnd(unittest.TestCase):
    def setUp(self) -> None:
        processes.adopt_orphans()
        signal.signal(signal.SIGINT, signal.default_int_handler)  # `&` and nohup ignore these
        for number in signal.SIGQUIT, signal.SIGHUP:
            signal.signal(number, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_CORE, (0, resource.getrlimit(resource.RLIMIT_CORE)[1]))
        self.folder = Path(tempfile.mkdtemp(prefix="e2e-")).resolve()
        self.environment = {name: os.environ[name] for name in INHERITED if name in os.environ}
        self.binary = DLWATCH
        self.user: dict[str, Any] = {}
        self.runs: list[Run] = []
        self.addCleanup(self.clean_up)

    def clean_up(self) -> None:
        unfinished = [run for run in self.runs[:-3] if run.status is None]
        self.transcript = "\n".join(run.describe() for run in unfinished + self.runs[-3:])
        processes.kill_descendants()
        for run in self.runs:
            run.wait()
        processes.reap_orphans()
        shutil.rmtree(self.folder)

    def become_nobody(self) -> None:
        """Run later commands without privileges. They can reach only what `copy` gives them."""
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            os.chown(self.folder, nobody.pw_uid, nobody.pw_gid)
            self.user = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            self.binary = self.copy(DLWATCH)

    def need_root(self) -> None:
        if os.geteuid() != 0:
            self.skipTest("needs root")

    def copy(self, path: Path | str) -> Path:
        return Path(shutil.copy(path, self.folder))

    def write(self, name: str, text: str, mode: int = 0o644) -> Path:
        path = self.folder / name
        path.write_bytes(text.encode())
        path.chmod(mode)
        return path

    def new_files(self) -> Path:
        files = self.folder / f"run{len(self.runs)}"
        files.mkdir(exist_ok=True)
        os.chown(files, self.user.get("user", -1), -1)
        return files

    def start(self, *command: Word, **options: Any) -> Run:
        options = {"cwd": self.folder, "env": self.environment, **self.user, **options}
        self.runs.append(Run(list(command), self.new_files(), **options))
        return self.runs[-1]

    def execute(self, *command: Word, **options: Any) -> Run:
        return self.start(*command, **options).wait()

    def prepare(self, *command: Word) -> Run:
        """Run a tool that has to succeed."""
        run = self.execute(*command)
        self.assertEqual(run.status, 0, f"{command[0]} failed")
        return run

    def start_dlwatch(self, *arguments: Word, **options: Any) -> Run:
        files = self.new_files()
        reports: list[Word] = ["--output", files / "report", "--json", files / "json"]
        return self.start(self.binary, *reports, *arguments, **options)

    def dlwatch(self, *arguments: Word, **options: Any) -> Run:
        return self.start_dlwatch(*arguments, **options).wait()

    def until(self, condition: Callable[[], object], what: str, *needed: Run) -> None:
        """Wait for the condition, but no longer than the needed commands run."""
        deadline = time.monotonic() + PATIENCE
        while True:
            ended = [run.command[0] for run in needed if run.status is not None]
            if condition():
                return
            if ended or time.monotonic() > deadline:
                self.fail(f"gave up waiting for {what}" + (f": {ended[0]} ended" if ended else ""))
            time.sleep(0.01)

    def until_printed(self, run: Run, line: str, times: int = 1) -> None:
        self.until(lambda: run.stdout.splitlines().count(line) >= times, f"'{line}'", run)

    def until_hung(self, run: Run, moving: int = 0) -> Run:
        """Wait until all but `moving` threads of the tree stay blocked in the same calls."""
        samples: list[set[str] | None] = []

        def settled() -> bool:
            blocked, others = processes.blocked_calls(run.pid)
            samples.append(blocked if others == moving else None)
            return run.status is None and samples[-5:] == [blocked] * 5
        self.until(settled, "the program to hang", run)
        return run

    def hang(self, *command: Word, moving: int = 0) -> Run:
        return self.until_hung(self.start(*command), moving)

    def serve(self, *command: Word) -> Run:
        """Start a program that prints "ready" and then runs until its input ends."""
        run = self.start(*command, stdin=subprocess.PIPE)
        self.until_printed(run, "ready")
        return run

    def serve_under_dlwatch(self, *arguments: Word) -> Run:
        run = self.start_dlwatch(*arguments, stdin=subprocess.PIPE)
        self.until_printed(run, "ready")
        return run

    def dump_core(self, pid: int) -> Path:
        self.prepare("gcore", "-o", "core", pid)
        return self.folder / f"core.{pid}"

    def expect(self, run: Run, status: int, *kinds: str, names: str = "") -> None:
        """Check the status, every finding's kind in order, and the names in the report."""
        self.assertEqual((run.status, run.kinds), (status, list(kinds)), "status and findings")
        for finding in run.findings:
            self.assertEqual(finding["schema"], 1)
        self.expect_names(run.report, names)

    def expect_names(self, text: str, names: str) -> None:
        missing = [name for name in names.split() if not mentions(text, name)]
        self.assertFalse(missing, "missing from the text")

    def expect_match(self, text: str, pattern: str) -> None:
        self.assertTrue(re.search(pattern, text), f"nothing in the text matches {pattern}")

    def expect_refusal(self, run: Run, status: int = REFUSED, names: str = "") -> None:
        self.assertEqual((run.status, run.stdout), (status, ""), "status and output")
        self.assertEqual(len(run.stderr.splitlines()), 1, "lines of explanation")
        self.expect_names(run.stderr, f"dlwatch {names}")

    def expect_native_behaviour(self, command: list[Word], *options: Word) -> Run:
        native = self.execute(*command)
        watched = self.dlwatch(*options, "--", *command)
        self.expect(watched, native.process.returncode)
        outputs = [(run.files / "stdout").read_bytes() for run in (native, watched)]
        self.assertTrue(outputs[0] == outputs[1], "the output differs from the native run's: " +
                        excerpt(repr(set(native.stdout.split("\n")) ^
                                     set(watched.stdout.split("\n")))))
        return watched

    def expect_nothing_left(self) -> None:
        self.until(lambda: not processes.descendants(os.getpid()), "every process to end")


def without_source(report: str) -> str:
    """A quoted source line has the program's names in it, whether or not dlwatch found them."""
    return QUOTED_SOURCE.sub("", report)


def mentions(text: str, name: str) -> bool:
    return bool(re.search(rf"(?<!\w){re.escape(name)}(?!\w)", without_source(text)))
