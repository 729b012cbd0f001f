"""The text report's shape, and every format under hostile names and a full disk."""
import json
import os
import re
import shutil
from xml.etree import ElementTree

from building import PROGRAMS, ROOT, case, compile_or_explain, line_of, program
from harness import FOUND, REFUSED, EndToEnd, for_each

HOSTILE_NAMES = {
    "quotes": b'a"b\\c\\',
    "escape_sequence": b"\x1b[2J\x07\r",
    "newline": b"x\nSUMMARY: y",
    "invalid_utf8": b"\xff\xfe\xc3(",
    "cut_utf8": "ééééééééé".encode(),
    "markup": b"<b>&{0}|%s%n",
}
KINDS = {
    "deadlock": lambda: [program("deadlock.c")],
    "potential-deadlock": lambda: [case("orders/plain_inversion.c")],
    "data-race": lambda: ["--race=total", case("races/different_locks.c")],
    "timeout": lambda: ["--timeout=500ms", case("hangs/owner_reads_socket.c")],
    "stall": lambda: ["--stall=500ms", case("stalls/slow_owner.c")],
}


class Formats(EndToEnd):
    def in_every_format(self, *arguments, **options):
        """Return the run, its SARIF results and the text of its rendered graph."""
        sarif_path, dot_path = self.folder / "found.sarif", self.folder / "found.dot"
        run = self.dlwatch("--sarif", sarif_path, "--dot", dot_path, *arguments, **options)
        for path in run.files / "report", run.files / "json", dot_path:
            self.assertNotRegex(path.read_bytes().decode(), r"[\x00-\x08\x0b-\x1f\x7f]", path.name)
        sarif = json.loads(sarif_path.read_bytes().decode())
        self.assertEqual(sarif["version"], "2.1.0")
        results = sarif["runs"][0]["results"]
        self.assertEqual([result["ruleId"] for result in results], run.kinds)
        picture = ElementTree.fromstring(self.prepare("dot", "-Tsvg", dot_path).stdout)
        return run, results, " ".join(picture.itertext())

    @for_each(*KINDS)
    def test_every_format_of(self, kind):
        run, _, picture = self.in_every_format(*KINDS[kind]())
        self.assertEqual(run.kinds, [kind])
        self.expect_match(picture, r"_lock\b|\btotal\b")

    def test_clean_run_gives_valid_empty_files(self):
        run, results, _ = self.in_every_format("true")
        self.assertEqual((run.status, results), (0, []))

    def test_sarif_points_into_the_repository(self):
        _, (result,), _ = self.in_every_format(program("deadlock.c"), cwd=ROOT)
        place = result["locations"][0]["physicalLocation"]
        self.assertEqual(place["artifactLocation"]["uri"], "tests/e2e/programs/deadlock.c")
        self.assertIn(place["region"]["startLine"],
                      [line_of("deadlock.c", f"{name} waits") for name in ("poster", "auditor")])

    @for_each(*HOSTILE_NAMES)
    def test_thread_name_with(self, name):
        self.environment["THREAD_NAME"] = os.fsdecode(HOSTILE_NAMES[name])
        run, _, _ = self.in_every_format(program("deadlock.c"))
        self.expect(run, FOUND, "deadlock")
        self.assertEqual(len(re.findall(r"^SUMMARY", run.report, re.M)), 1)
        if HOSTILE_NAMES[name].isascii():
            self.assertIn(HOSTILE_NAMES[name].decode(),
                          [thread["name"] for thread in run.findings[0]["threads"]])

    def test_odd_paths(self):
        odd = self.folder / os.fsdecode(b'a "b" #%20 \xff\x1b\\')
        odd.mkdir()
        source, binary = shutil.copy(PROGRAMS / "deadlock.c", odd), odd / "a) R (b"
        compile_or_explain(["gcc", "-g", "-pthread", f"-I{PROGRAMS}", source, "-o", str(binary)])
        run, _, _ = self.in_every_format(binary)
        self.expect(run, FOUND, "deadlock", names="post_entry audit_lock")

    @for_each("output", "json", "sarif", "dot")
    def test_full_disk_is_an_error(self, option):
        (self.folder / "full").symlink_to("/dev/full")
        run = self.execute(self.binary, f"--{option}=full", program("deadlock.c"))
        self.assertEqual(run.status, REFUSED)
        self.expect_match(run.stderr, r"(?i)no space")
        self.expect_nothing_left()


class Text(EndToEnd):
    def test_verdict_first_and_summary_last(self):
        lines = self.dlwatch(program("deadlock.c")).report.strip().splitlines()
        self.expect_names(lines[0], "dlwatch deadlock")
        self.expect_match(lines[-1], r"^SUMMARY: dlwatch: deadlock .*deadlock\.c:\d+")

    def test_source_lines_and_thread_names(self):
        run = self.dlwatch(program("deadlock.c"))
        self.expect(run, FOUND, "deadlock", names="poster auditor")
        self.assertIn("| pthread_mutex_lock(&audit_lock);", run.report)

    def test_all_unfolds_library_frames(self):
        bank = program("bank.cpp", "-O0")
        self.assertNotIn("__gthread_mutex_lock", self.dlwatch(bank).report)
        self.expect_names(self.dlwatch("--all", bank).report, "__gthread_mutex_lock")

    def test_inlined_frames_are_shown(self):
        run = self.dlwatch(case("hangs/mutex_types.c", "-O2"))
        self.expect(run, FOUND, "deadlock", names="cross debit credit")

    def test_colour_option(self):
        for options, coloured in ([], False), (["--color=always"], True):
            run = self.execute(self.binary, *options, program("deadlock.c"))
            self.assertEqual((run.status, "\x1b[" in run.stderr), (FOUND, coloured))
