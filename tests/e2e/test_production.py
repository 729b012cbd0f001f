"""Evidence from production: --report-dir, --on-deadlock=abort, and cores from other machines."""
import json
import os
import resource
import shutil
import signal
import socket
import subprocess
from pathlib import Path

from building import program
from harness import FOUND, PROBES, REFUSED, EndToEnd, for_each, mentions

NAMES = "ledger_lock audit_lock post_entry audit_entries deadlock.c"


def bugs():
    return program("known_bugs.c")


class ReportFolder(EndToEnd):
    def test_two_files_for_each_finding(self):
        binary = self.copy(bugs()).rename(self.folder / "my shop\n")
        for _ in range(2):
            run = self.dlwatch("--report-dir=var/reports", binary, "ledger", "cache")
            self.expect(run, FOUND, "potential-deadlock", "potential-deadlock")
        files = sorted((self.folder / "var/reports").iterdir())
        self.assertEqual([file.suffix for file in files], [".json", ".txt"] * 4)
        for finding, file in zip(run.findings, files[4::2]):
            self.expect_match(file.name, rf"^\d{{8}}T[\d.]+Z-my_shop_-{finding['pid']}\.json$")
            stored = json.loads(file.read_text())
            self.assertEqual((stored["fingerprint"], stored["host"]),
                             (finding["fingerprint"], socket.gethostname()))
            text = file.with_suffix(".txt").read_text()
            self.expect_match(text, r"(?s)^dlwatch: potential .*\nReported at \d{4}-\S+Z on \S+\n")

    def test_nothing_without_a_finding(self):
        self.expect(self.dlwatch("--report-dir=reports", bugs()), 0)
        healthy = self.serve(program("obedient.c"))
        self.expect(self.dlwatch("--report-dir=reports", "-p", healthy.pid), 0, "snapshot")
        self.assertFalse((self.folder / "reports").exists())

    def test_unwritable(self):
        self.become_nobody()
        self.write("file", "")
        (self.folder / "locked").mkdir(0o555)
        for path in "file", "file/below", "locked", "locked/below":
            self.expect_refusal(self.execute(self.binary, "--report-dir", path, "echo", "ran"),
                                names=path)

    def test_lost_during_the_run(self):
        run = self.dlwatch("--report-dir=reports", "sh", "-c", 'touch reports; "$0" ledger', bugs())
        self.assertEqual(run.status, REFUSED)
        self.expect_names(run.stderr, "ledger audit --report-dir")


class Abort(EndToEnd):
    def with_cores(self, *command):
        pattern = Path("/proc/sys/kernel/core_pattern").read_text()
        if not pattern.startswith("core") or resource.getrlimit(resource.RLIMIT_CORE)[1] != -1:
            self.skipTest("the kernel does not write cores to the working directory")
        return ["sh", "-c", 'ulimit -c unlimited; exec "$@"', "sh", *command]

    def expect_core(self):
        (core,) = self.folder.glob("core*")
        self.expect(self.dlwatch("--core", core), FOUND, "deadlock", names="ledger audit")

    @for_each(*PROBES)
    def test_leaves_a_core(self, probe):
        run = self.dlwatch("--on-deadlock=abort", f"--probe={probe}",
                           *self.with_cores(bugs(), "deadlock"))
        self.expect(run, FOUND, "deadlock")
        self.expect_core()

    @for_each("block-signals", "ignore-abort", "handle-abort")
    def test_leaves_a_core_despite(self, habit):
        run = self.dlwatch("--on-deadlock=abort", *self.with_cores(bugs(), habit, "deadlock"))
        self.expect(run, FOUND, "deadlock")
        self.assertEqual("does not end" in run.report, habit != "block-signals")
        self.expect_core()

    def test_attached(self):
        target = self.hang(*self.with_cores(bugs(), "deadlock"))
        self.expect(self.dlwatch("--on-deadlock=abort", "-p", target.pid), FOUND, "deadlock")
        self.assertEqual(target.wait().status, -signal.SIGABRT)
        self.expect_core()

    def test_the_rest_goes_on(self):
        run = self.dlwatch("--on-deadlock=abort", "sh", "-c", '"$0" deadlock; echo $?', bugs())
        self.expect(run, FOUND, "deadlock")
        self.assertEqual(run.stdout, f"{128 + signal.SIGABRT}\n")

    def test_own_status(self):
        run = self.dlwatch("--on-deadlock=abort", "--fail-on=none", bugs(), "deadlock")
        self.expect(run, 128 + signal.SIGABRT, "deadlock")
        if not Path("/proc/sys/kernel/core_pattern").read_text().startswith("|"):
            self.expect_names(run.report, "ulimit")


class Cores(EndToEnd):
    def setUp(self):
        super().setUp()
        self.program = self.copy(program("deadlock.c"))
        self.temporary = self.folder / "tmp"
        self.temporary.mkdir()
        self.environment["TMPDIR"] = str(self.temporary)

    def core(self):
        target = self.hang(self.program)
        core = self.dump_core(target.pid)
        target.process.kill()
        return core

    def compress(self, data):
        return subprocess.run(["zstd", "-1"], input=data, capture_output=True, check=True).stdout

    def refusal(self, data, names):
        (self.folder / "bad").write_bytes(data)
        self.expect_refusal(self.execute(self.binary, "--core", "bad"), names=names)

    def test_zstd(self):
        plain = self.core().read_bytes()
        skippable = b"\x50\x2a\x4d\x18\1\0\0\0x"
        for packed in (self.compress(plain),
                       skippable + self.compress(plain[:30]) + self.compress(plain[30:])):
            (self.folder / "packed").write_bytes(packed)
            self.expect(self.dlwatch("--core", "packed"), FOUND, "deadlock", names=NAMES)
        self.assertEqual(os.listdir(self.temporary), [])

    def test_bad_zstd(self):
        plain = self.core().read_bytes()
        packed = self.compress(plain)
        self.refusal(packed[:len(packed) // 2], "truncated")
        self.refusal(packed[:4], "truncated")
        self.refusal(packed[:-1] + bytes([packed[-1] ^ 1]), "checksum")
        self.refusal(packed[:4] + b"\xff" * 100, "unpacked")
        self.refusal(self.compress(plain[:5000]), "truncated")
        self.refusal(self.compress(b""), "empty")
        self.assertEqual(os.listdir(self.temporary), [])
        self.temporary.rmdir()
        self.refusal(packed, "TMPDIR")

    def test_zstd_is_unpacked_no_further_than_needed(self):
        """Were it read to the end, the garbage there would be the complaint."""
        endless = self.compress(bytes(1 << 24)) * 8 + b"garbage"
        self.refusal(endless, "not core")
        (self.folder / "padded").write_bytes(self.compress(self.core().read_bytes()) + endless)
        self.expect(self.dlwatch("--core", "padded"), FOUND, "deadlock")

    def strip_into(self, debug_file):
        debug_file.parent.mkdir(parents=True, exist_ok=True)
        self.prepare("objcopy", "--only-keep-debug", self.program, debug_file)
        self.prepare("strip", self.program)

    def test_sysroot(self):
        root = self.folder / "root"
        notes = self.prepare("readelf", "-n", self.program).stdout
        build_id = notes.split("Build ID: ")[1].split()[0]
        self.strip_into(root / f"usr/lib/debug/.build-id/{build_id[:2]}/{build_id[2:]}.debug")
        core = self.core()
        inside = root / self.program.relative_to("/")
        inside.parent.mkdir(parents=True)
        self.program.rename(root / "usr/shop")
        inside.symlink_to("/usr/../usr/shop")
        shutil.copy(bugs(), self.program)
        self.expect_names(self.dlwatch("--core", core).report, "--sysroot")
        run = self.dlwatch("--core", core, "--sysroot", root)
        self.expect(run, FOUND, "deadlock", names=NAMES)
        self.assertEqual(run.findings[0]["location"]["module"], str(self.program))

        inside.unlink()
        inside.symlink_to(inside.name)
        (root / "usr/shop").rename(root / self.program.name)
        self.expect(self.dlwatch("--core", core, "--sysroot", root), FOUND, "deadlock", names=NAMES)

    def test_debug_file_under_any_name(self):
        symbols = self.folder / "symbols"
        self.strip_into(symbols / "release/1.2/anything")
        shutil.copy(self.program, symbols)
        shutil.copy(bugs(), symbols / "deadlock.debug")
        os.mkfifo(symbols / "fifo")
        (symbols / "loop").symlink_to(symbols)
        (symbols / "cut").write_bytes(self.program.read_bytes()[:1000])
        run = self.dlwatch("-v", "--debug-dir=tmp", "--debug-dir=symbols", self.program)
        self.expect(run, FOUND, "deadlock", names=NAMES)
        for place in (r"there is no tmp/\.build-id/", r"there is no /usr/lib/debug/\.build-id/",
                      "no debug file under tmp has build ID", "found in symbols/release/1.2/any"):
            self.expect_match(run.report, f"debug info for {self.program}: {place}")
        self.assertFalse(mentions(self.dlwatch(self.program).report, "debug info for"))
