"""A log pipe that is full, and that nobody reads until the command has ended."""
import fcntl
import json
import os
import signal
from pathlib import Path

from building import program
from harness import FOUND, REFUSED, TIMED_OUT, EndToEnd, for_each, text_of


class FullPipe(EndToEnd):
    def run_until_command_ends(self, script, *options, stream="stderr"):
        """Return dlwatch, which still has output to write, and the pipe's end to read."""
        reading, writing = os.pipe()
        log = os.fdopen(reading, "rb")
        self.addCleanup(log.close)
        os.write(writing, b" " * fcntl.fcntl(writing, fcntl.F_GETPIPE_SZ))
        run = self.start(self.binary, *options, "sh", "-c", f"echo $$ >pid; {script}",
                         **{stream: writing})
        self.until(lambda: text_of(self.folder / "pid"), "the command to start", run)
        command = Path("/proc", text_of(self.folder / "pid").strip())
        self.until(lambda: not command.exists(), "the command to end", run)
        self.assertTrue(os.get_blocking(writing), "the command's descriptor was changed")
        os.close(writing)
        return run, log

    def test_timeout_ends_the_command(self):
        run, log = self.run_until_command_ends("exec sleep 1000", "-t", 2)
        self.expect_names(log.read().decode(), "timeout SUMMARY")
        self.assertEqual(run.wait().status, TIMED_OUT)

    def deadlock_twice(self, *options, **streams):
        deadlock = program("deadlock.c")
        return self.run_until_command_ends(f"exec 2>&-; {deadlock}; exec {deadlock}",
                                           "--on-deadlock=kill-process", *options, **streams)

    def test_later_deadlock_ends_the_command(self):
        run, log = self.deadlock_twice()
        self.assertEqual(log.read().count(b"SUMMARY: dlwatch: deadlock"), 2)
        self.assertEqual(run.wait().status, FOUND)

    def test_report_file(self):
        run, log = self.deadlock_twice("--sarif=-", stream="stdout")
        self.assertEqual(run.stderr.count("SUMMARY"), 2, "one full pipe holds up no other output")
        self.assertEqual(len(json.load(log)["runs"][0]["results"]), 2)
        self.assertEqual(run.wait().status, FOUND)

    @for_each("SIGTERM", "SIGINT")
    def test_signal_ends_the_wait(self, name):
        run, _ = self.run_until_command_ends(f"exec {program('deadlock.c')}")
        self.until(lambda: run.process.send_signal(signal.Signals[name]) or run.status is not None,
                   "dlwatch to end")
        self.assertEqual(run.status, REFUSED)
