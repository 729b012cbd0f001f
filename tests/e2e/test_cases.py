"""Run each program of tests/cases in each mode, and hold dlwatch to its header comment.

tests/cases/README.md describes the header lines.
"""
import re
from pathlib import Path

import processes
from building import CASES, build, package_flags, python_command
from harness import FOUND, PROBES, TIMED_OUT, EndToEnd, add_test, mentions, repeats, without_source

KINDS = {
    "deadlock detected": "deadlock",
    "potential deadlock detected": "potential-deadlock",
    "data race detected": "data-race",
    "timeout": "timeout",
    "stall": "stall",
    "no deadlock detected": None,
}
MODES = {
    "transparent": PROBES,
    "orders": ("auto", "trap", "levels"),
    "hangs": (*PROBES, "look", "core"),
    "stalls": ("auto", "none"),
    "races": ("auto", "tsan"),
    "python": (*PROBES, "look", "core"),
}
LEVELS = ("none", "concurrent", "unguarded", "all", "never")
KEYS = {"Expected", "Report names", "Report omits", "Report matches", "Summary", "Options", "Build",
        "Exit", "Variants", "Findings", "Reported from", "Moving threads", "May remark",
        "Extension", "Packages"}


class Case:
    def __init__(self, source, variant=None):
        comment = source.read_text().split("*/")[0]
        self.header = dict(re.findall(r"^(?: \*|#) ([A-Z][a-z]*(?: [a-z]+)*): (.*)$", comment,
                                      re.M))
        self.exceptions, self.unnamed = {}, {}
        for key, value in self.header.items():
            if key.startswith("Except "):
                outcome, _, unnamed = value.split(";")[0].partition(" without ")
                for mode in key.split()[1:]:
                    self.exceptions[mode], self.unnamed[mode] = outcome, unnamed.split()
            elif key not in KEYS:
                raise ValueError(f"{source}: unknown header line '{key}'")
        self.source, self.variant = source, variant
        self.kind = KINDS[self.header["Expected"]]
        self.options = self.words("Options")

    def words(self, key):
        return self.header.get(key, "").split()

    def command(self, *flags):
        if self.source.suffix == ".py":
            start = python_command(self.source, *self.words("Extension"))
        else:
            start = [build(self.source, *self.words("Build"), *flags,
                           *package_flags(*self.words("Packages")))]
        return [*start, self.variant] if self.variant else start

    @property
    def native_status(self):
        status = int(self.header.get("Exit", 0))
        return 128 - status if status > 128 else status


class Cases(EndToEnd):
    def check_text(self, case, run):
        self.expect_names(run.report, case.header.get("Report names", ""))
        self.expect_match(without_source(run.report), case.header.get("Report matches", ""))
        unwanted = [word for word in case.words("Report omits") if mentions(run.report, word)]
        self.assertFalse(unwanted, "the report must omit these")

    def check_summary(self, case, run):
        summaries = re.findall(r"^SUMMARY: .*", run.report, re.M)
        self.assertTrue(summaries, "the report has no SUMMARY line")
        self.assertTrue(any(mentions(summaries[-1], name) for name in case.words("Summary")),
                        f"the wrong place is blamed: {summaries[-1]}")

    def check_verdict(self, case, run):
        count = int(case.header.get("Findings", 1))
        status = {"timeout": TIMED_OUT, "stall": case.native_status}.get(case.kind, FOUND)
        self.expect(run, status, *[case.kind] * count)
        self.check_text(case, run)
        if "Summary" in case.header:
            self.check_summary(case, run)

    def check_hang(self, case, mode, run, *unproven):
        """`unproven` is the status and findings of a run that could only describe the hang."""
        exception = case.exceptions.get(mode)
        if exception in ("proven", "unproven") or (exception and run.status != FOUND):
            self.expect(run, *((FOUND, case.kind) if exception == "proven" else unproven))
            names = [name for name in case.words("Report names") if name not in case.unnamed[mode]]
            self.expect_names(run.report, " ".join(names))
        elif case.kind == "deadlock":
            self.check_verdict(case, run)
        else:
            self.expect(run, *unproven)
            self.check_text(case, run)
            if "Summary" in case.header and case.source.suffix == ".py":
                self.check_summary(case, run)

    def check_clean(self, case, options):
        run = self.expect_native_behaviour(case.command(), *options)
        self.assertEqual(run.status, case.native_status)
        self.check_text(case, run)
        remark = case.header.get("May remark")
        others = [line for line in run.report.splitlines() if not (remark and remark in line)]
        self.assertFalse(others, "a clean run prints nothing but the remark that its case states")

    def check_launch(self, case, probe):
        options = [f"--probe={probe}", *case.options]
        if case.kind is None:
            for _ in range(repeats(1, 10) if case.source.parent.name == "transparent" else 1):
                self.check_clean(case, options)
        elif probe in case.exceptions:
            run = self.dlwatch(*options, "--timeout", 2, "--all", "--", *case.command())
            self.check_hang(case, probe, run, TIMED_OUT, "timeout")
        else:
            self.check_verdict(case, self.dlwatch(*options, "--", *case.command()))
            self.expect_nothing_left()

    def check_afterwards(self, case, mode):
        command = case.command()
        hung = self.hang(*command, moving=int(case.header.get("Moving threads", 0)))
        options = ["--all"] if mode in case.exceptions or case.kind != "deadlock" else []
        if mode == "core":
            youngest = [hung.pid, *processes.descendants(hung.pid)][-1]
            run = self.dlwatch(*options, "--core", self.dump_core(youngest),
                               Path(f"/proc/{youngest}/exe").readlink())
        else:
            run = self.dlwatch(*options, "-p", hung.pid)
            self.assertIsNone(hung.status, "the process is left running")
            self.assertFalse(processes.states(hung.pid) & {"t", "T"}, "no thread is left stopped")
        self.check_hang(case, mode, run, 0, "snapshot")

    def check_levels(self, case):
        first = LEVELS.index(case.header["Reported from"])
        for index, level in enumerate(LEVELS[:-1]):
            run = self.dlwatch("-q", f"--cycles={level}", "--", *case.command())
            if index < first:
                self.expect(run, case.native_status)
                self.assertEqual(run.report, "")
            else:
                self.assertEqual((run.status, set(run.kinds)), (FOUND, {"potential-deadlock"}))

    def check_with_thread_sanitizer(self, case):
        # Its shadow memory needs the address space laid out as it expects.
        self.environment["TSAN_OPTIONS"] = "report_thread_leaks=0 atexit_sleep_ms=0"
        run = self.execute("setarch", "-R", *case.command("-fsanitize=thread"))
        racy = case.kind == "data-race"
        self.assertEqual((run.status, "data race" in run.stderr), (FOUND if racy else 0, racy))


def add_case(case, mode):
    parts = ["test", case.source.parent.name, case.source.stem, case.variant, mode]
    name = "_".join(filter(None, parts))
    if mode in PROBES:
        add_test(Cases, name, Cases.check_launch, case, mode)
    elif mode in ("look", "core"):
        add_test(Cases, name, Cases.check_afterwards, case, mode)
    elif mode == "tsan":
        add_test(Cases, name, Cases.check_with_thread_sanitizer, case)
    elif "Reported from" in case.header:
        add_test(Cases, name, Cases.check_levels, case)


def all_cases():
    for source in sorted([*CASES.glob("*/*.c*"), *CASES.glob("python/*.py")]):
        if "Expected: " not in source.read_text():  # an extension
            continue
        for variant in Case(source).words("Variants") or [None]:
            yield Case(source, variant)


def add_all_cases():
    for case in all_cases():
        for mode in MODES[case.source.parent.name]:
            hangs = case.kind is not None or mode not in ("look", "core")
            if hangs and case.exceptions.get(mode) != "skipped":
                add_case(case, mode)


add_all_cases()
