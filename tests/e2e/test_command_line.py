"""Exit statuses, bad input, and default options."""
import json
import os
import signal

from building import case, program
from harness import FOUND, PROBES, REFUSED, TIMED_OUT, EndToEnd, for_each

BAD_OPTIONS = {
    "unknown_option": ["--frobnicate"],
    "duration_unit": ["--timeout", "5parsecs"],
    "negative_duration": ["--timeout=-1"],
    "empty_duration": ["--stall="],
    "nan_duration": ["--stall=nan"],
    "probe": ["--probe=quick"],
    "cycles": ["--cycles=some"],
    "action": ["--on-deadlock=panic"],
    "color": ["--color=purple"],
    "exit_code": ["--error-exitcode=256"],
    "output": ["--output", "missing/report"],
    "json": ["--json", "missing/report"],
    "sarif": ["--sarif", "missing/report"],
    "dot": ["--dot", "."],
    "suppressions": ["--suppressions", "missing"],
    "watch_without_pid": ["--watch"],
}


class Statuses(EndToEnd):
    @for_each(*PROBES)
    def test_status_passes_through(self, probe):
        for status in 0, 1, 66, 124, 255:
            self.expect(self.dlwatch(f"--probe={probe}", "sh", "-c", f"exit {status}"), status)

    @for_each(*PROBES)
    def test_fatal_signal_passes_through(self, probe):
        for name in "TERM", "KILL", "SEGV", "INT", "PIPE", "TRAP":
            run = self.dlwatch(f"--probe={probe}", "sh", "-c", f"kill -{name} $$")
            self.expect(run, -signal.Signals[f"SIG{name}"])

    def test_clean_run_prints_nothing(self):
        run = self.execute(self.binary, "--json", "found", case("transparent/errno_kept.c"))
        self.assertEqual((run.status, run.stdout, run.stderr), (0, "", ""))
        self.assertEqual((self.folder / "found").read_text(), "")

    def test_report_goes_to_standard_error(self):
        run = self.execute(self.binary, program("deadlock.c"))
        self.assertEqual((run.status, run.stdout), (FOUND, ""))
        self.expect_names(run.stderr, "deadlock SUMMARY post_entry")

    def test_options_after_the_command_are_its_own(self):
        run = self.execute(self.binary, "printf", "%s|", "--help", "-p", "", "a b")
        self.assertEqual((run.status, run.stdout), (0, "--help|-p||a b|"))

    def test_error_exitcode(self):
        self.expect(self.dlwatch("--error-exitcode", 3, program("deadlock.c")), 3, "deadlock")
        run = self.dlwatch("--error-exitcode=9", case("orders/plain_inversion.c"))
        self.expect(run, 9, "potential-deadlock")

    def test_error_exitcode_0_keeps_the_commands_status(self):
        for ending, status in ("exit 0", 0), ("exit 5", 5), ("kill -SEGV $$", -signal.SIGSEGV):
            run = self.dlwatch("--error-exitcode=0", "sh", "-c", f'"$0"; {ending}',
                               case("orders/plain_inversion.c"))
            self.expect(run, status, "potential-deadlock")

    @for_each("auto", "none")
    def test_a_command_that_did_not_finish_never_gives_0(self, probe):
        for action, status in ("kill", 137), ("kill-process", 137), ("stop", 147):
            run = self.dlwatch("--error-exitcode=0", f"--probe={probe}", f"--on-deadlock={action}",
                               program("deadlock.c"))
            self.expect(run, status, "deadlock")

    def test_a_halted_command_never_gives_0(self):
        run = self.dlwatch("--error-exitcode=0", "--halt-on-error", "sh", "-c", '"$0"; sleep 999',
                           case("orders/plain_inversion.c"))
        self.expect(run, 137, "potential-deadlock")

    def test_finding_outranks_the_commands_status(self):
        run = self.dlwatch("sh", "-c", '"$0"; exit 5', case("orders/plain_inversion.c"))
        self.expect(run, FOUND, "potential-deadlock")

    def test_timeout_outranks_a_prediction(self):
        run = self.serve_under_dlwatch("--timeout=3", program("obedient.c"))
        run.tell("invert")
        self.until(lambda: run.status is not None, "the timeout")
        self.expect(run, TIMED_OUT, "potential-deadlock", "timeout")

    def test_help_and_version(self):
        for option, names in ("--help", "--timeout --probe --core"), ("--version", "dlwatch"):
            run = self.execute(self.binary, option)
            self.assertEqual((run.status, run.stderr), (0, ""))
            self.expect_names(run.stdout, names)


class BadInput(EndToEnd):
    @for_each(*BAD_OPTIONS)
    def test_bad(self, name):
        self.expect_refusal(self.execute(self.binary, *BAD_OPTIONS[name], "--", "echo", "started"))

    def test_no_command(self):
        self.expect_refusal(self.execute(self.binary))

    @for_each("auto", "none")
    def test_command_not_found(self, probe):
        for name in "./absent", "absent-from-the-path":
            self.expect_refusal(self.execute(self.binary, f"--probe={probe}", name), 127, name)

    @for_each("auto", "none")
    def test_command_not_executable(self, probe):
        for path in self.write("plain", "text\n"), self.folder:
            self.expect_refusal(self.execute(self.binary, f"--probe={probe}", path), 126, path.name)

    def test_ptrace_refused_by_seccomp(self):
        run = self.execute(program("without_ptrace.c"), self.binary, "echo", "started")
        self.expect_refusal(run, names="seccomp")

    def test_already_traced(self):
        run = self.execute("strace", "-f", "-o", os.devnull, self.binary, "echo", "started")
        self.expect_refusal(run, names="traced")


class ReportFiles(EndToEnd):
    @for_each("output", "json", "sarif", "dot")
    def test_a_slip_destroys_nothing(self, option):
        files = {"run.sh": "true\n", "tool.py": "#!/bin/sh\n", "data": "race:f\n"}
        for name, text in files.items():
            self.write(name, text, 0o755 if name == "run.sh" else 0o644)
        (self.folder / "link").symlink_to("data")
        for cause, *words in (("executable", "./run.sh", "true"), ("script", "tool.py", "true"),
                              ("command", "data", "cat", "data"),
                              ("command", "link", "cat", self.folder / "data"),
                              ("command", "data", "dd", "if=./data"),
                              ("command", "new", "touch", "./new"), ("option", "-v", "true"),
                              ("core", "link", "--core", "data"),
                              ("suppression", "link", "--suppressions=data", "true")):
            self.expect_refusal(self.execute(self.binary, f"--{option}", *words), names=cause)
        with open(self.folder / "data") as data:
            self.expect_refusal(self.execute(self.binary, f"--{option}=data", "cat", stdin=data))
        self.assertEqual({path.name: path.read_text() for path in self.folder.iterdir()
                          if path.is_file()}, files | {"link": files["data"]})

    def test_a_failed_start_leaves_the_files_alone(self):
        old = self.write("old", "yesterday\n")
        (self.folder / "link").symlink_to("target")
        for status, *words in ((127, "./absent"), (127, "--probe=none", "./absent"), (126, "/"),
                               (REFUSED, "--core", "absent"), (REFUSED, "-p", 2**31 - 1),
                               (REFUSED, "--watch", "-p", 2**31 - 1),
                               (REFUSED, "--dot=absent/graph", "true")):
            run = self.execute(self.binary, "-o", "link", "--json=old", "--sarif=new", *words)
            self.assertEqual((run.status, old.read_text()), (status, "yesterday\n"))
            self.assertEqual([path for path in self.folder.iterdir() if path.is_file()], [old])

    @for_each("output", "json", "sarif", "dot")
    def test_a_drive_where_every_file_is_executable(self, option):
        self.write("found", "", 0o777)
        for _ in range(2):
            run = self.execute(self.binary, f"--{option}=found", program("deadlock.c"))
            self.assertEqual(run.status, FOUND)

    @for_each("auto", "none")
    def test_a_start_replaces_the_files(self, probe):
        old = self.write("old", "yesterday\n")
        self.prepare(self.binary, f"--probe={probe}", "--json=old", "--sarif=new", "true")
        self.assertEqual(old.read_text(), "")
        self.assertEqual(json.loads((self.folder / "new").read_text())["runs"][0]["results"], [])


class Defaults(EndToEnd):
    def test_options_from_the_environment(self):
        self.environment["DLWATCH_OPTIONS"] = "--error-exitcode=7  --cycles=concurrent"
        inversion = case("orders/plain_inversion.c")
        self.expect(self.dlwatch(inversion), 7, "potential-deadlock")
        self.expect(self.dlwatch("--error-exitcode=8", inversion), 8, "potential-deadlock")
        self.expect(self.dlwatch(case("orders/inversion_in_one_thread.c")), 0)

    def test_bad_option_in_the_environment(self):
        self.environment["DLWATCH_OPTIONS"] = "--frobnicate"
        self.expect_refusal(self.execute(self.binary, "echo"), REFUSED, "DLWATCH_OPTIONS")

    def test_pid_in_output_names(self):
        self.environment["DLWATCH_OPTIONS"] = "-o %p.txt --json %p.json --sarif %p.s --dot %p.dot"
        for run in [self.start(self.binary, program("deadlock.c")) for _ in range(2)]:
            self.assertEqual((run.wait().status, run.stderr), (FOUND, ""))
            for suffix in "txt", "json", "s", "dot":
                self.expect_names((self.folder / f"{run.pid}.{suffix}").read_text(), "audit_lock")

    def test_json_on_standard_output(self):
        run = self.execute(self.binary, "--json", "-", program("deadlock.c"))
        self.assertEqual(json.loads(run.stdout)["kind"], "deadlock")
