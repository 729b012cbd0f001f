"""The static file, which DLWATCH names. `make test-portable` runs these."""
import os
import re

from building import case, line_of, program
from harness import DLWATCH, FOUND, PROBES, EndToEnd, for_each

NAMES = "post_entry audit_entries ledger_lock"
ENTER = 'mount --rbind /proc "$0/proc" && exec chroot "$0" "$@"'


class Portable(EndToEnd):
    def in_bare_root(self, binary, *arguments):
        """Run it in a root that has only /proc, dlwatch and one static program."""
        root = self.folder / "root"
        (root / "proc").mkdir(parents=True)
        self.prepare("cp", DLWATCH, binary, root)
        unshare = ["unshare", "-m" if os.geteuid() == 0 else "-rm"]
        if self.execute(*unshare, "true").status:
            self.skipTest("namespaces are not allowed here")
        self.environment["PATH"] += ":/usr/sbin"
        return self.execute(*unshare, "sh", "-c", ENTER, root, "/dlwatch", *arguments)

    def expect_deadlock(self, run):
        self.assertEqual(run.status, FOUND)
        self.expect_names(run.stderr, NAMES)
        line = line_of("deadlock.c", "poster waits")
        self.expect_match(run.stderr, rf"#0 post_entry +\S*deadlock\.c:{line}\b")

    @for_each(*PROBES)
    def test_bare_root_deadlock(self, probe):
        self.expect_deadlock(self.in_bare_root(program("deadlock.c", "-static"),
                                               f"--probe={probe}", "/deadlock"))

    def test_bare_root_inversion(self):
        run = self.in_bare_root(case("orders/plain_inversion.c", "-static"), "--json", "/json",
                                "/plain_inversion")
        self.assertEqual(run.status, FOUND)
        self.expect_names(run.stderr, "potential left_lock right_lock")
        self.expect_match((self.folder / "root" / "json").read_text(), r'"time":"\d{4}-')

    def test_bare_root_looks_at_a_process_outside(self):
        self.need_root()
        target = self.hang(program("deadlock.c"))
        self.expect_deadlock(self.in_bare_root(program("deadlock.c"), "-p", target.pid))

    def test_core(self):
        core = self.dump_core(self.hang(program("deadlock.c")).pid)
        self.expect(self.dlwatch("--core", core), FOUND, "deadlock", names=NAMES)

    def test_frames_of_a_static_libc_are_not_the_programs(self):
        run = self.dlwatch(case("hangs/stdio_against_mutex.c", "-static"))
        self.expect(run, FOUND, "deadlock")
        self.assertEqual(re.findall(r"#0 \S*(?:_IO_|printf|puts|lockfile)\S*", run.report), [])

    def test_debuginfod_is_declined_in_one_line(self):
        self.environment |= {"DEBUGINFOD_URLS": (self.folder / "server").as_uri()}
        self.environment.pop("HOME", None)
        run = self.dlwatch(program("deadlock.c", "-s"))
        self.expect(run, FOUND, "deadlock")
        (line,) = (line for line in (run.report + run.stderr).splitlines() if "debuginfod" in line)
        self.expect_names(line, "static debuginfod-find")

    def test_licences_are_beside_it(self):
        licences = DLWATCH.parent / "licences"
        for name in "glibc", "glib2.0", "elfutils", "jansson", "libiberty", "libunwind", "zlib":
            self.assertIn(f"\n{name}=", (licences / "README").read_text())
            self.assertIn("copyright", (licences / f"{name}.txt").read_text().lower())
        self.assertIn("Lesser General Public License", (licences / "LGPL-2.1").read_text())
        self.assertIn("Permission", (DLWATCH.parent / "LICENSE").read_text())
