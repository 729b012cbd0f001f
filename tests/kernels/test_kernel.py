"""What depends on the kernel's release, as root with Yama off."""
import os

import processes
import test_sandboxes
import test_watch
from harness import FOUND, PROBES, for_each
from prebuilt import PROGRAMS


class Kernel(test_sandboxes.Sandbox):
    attach, detach = test_watch.Watch.attach, test_watch.Watch.detach

    @for_each(*PROBES)
    def test_deadlock(self, probe):
        self.expect_deadlock(self.dlwatch(f"--probe={probe}", PROGRAMS["deadlock"]))

    def test_look(self):
        self.expect_deadlock(self.dlwatch("-p", self.hang(PROGRAMS["deadlock"]).pid))

    @for_each("auto", "trap")
    def test_watch(self, probe):
        target = self.serve(PROGRAMS["obedient"])
        original = processes.code(target.pid)
        watcher = self.attach(target, f"--probe={probe}")
        target.tell("invert")
        self.until_printed(target, "done")
        self.expect(self.detach(watcher), FOUND, "potential-deadlock", names="left_lock")
        self.assertEqual(processes.code(target.pid), original, "the code is not restored")

    def test_race(self):
        self.expect(self.dlwatch("--race=total", PROGRAMS["race"]), FOUND, "data-race")

    def test_file_locks(self):
        self.expect(self.dlwatch(PROGRAMS["flocks"]), FOUND, "deadlock", names="update_users")

    def test_sockets(self):
        self.expect(self.dlwatch(PROGRAMS["sockets"], "unix"), FOUND, "deadlock", names="upload")

    @for_each(*test_sandboxes.PROFILES)
    def test_own_filter_in(self, profile):
        self.wrap(*self.container(profile))
        run = self.dlwatch("-v", *test_sandboxes.own_filter(), PROGRAMS["inversion"])
        self.expect(run, FOUND, "potential-deadlock", names="left_lock")
        self.expect_match(run.report, "refuse_calls: probes are jumps")

    @for_each("auto", "trap")
    def test_copy_of_r_debug_on_old_glibc(self, probe):
        run = self.dlwatch(f"--probe={probe}", PROGRAMS["old_r_debug"])
        self.expect(run, FOUND, "potential-deadlock", names="left_lock right_lock")


class Overlay(test_sandboxes.Sandbox):
    def mount(self, *arguments):
        place = arguments[-1]
        place.mkdir()
        self.prepare("mount", *arguments)
        self.addCleanup(self.prepare, "umount", "-l", place)
        return place

    def overlay_with(self, binary, xino):
        """With xino the layers are on two file systems, or it would change nothing."""
        top = self.mount("-t", "tmpfs", "top", self.folder / "top")
        for name in "upper", "work", "lower":
            (top / name).mkdir()
        lower = self.mount("-t", "tmpfs", "low", self.folder / "low") if xino else top / "lower"
        self.prepare("cp", binary, lower)
        options = f"lowerdir={lower},upperdir={top}/upper,workdir={top}/work" + ",xino=on" * xino
        both = self.mount("-t", "overlay", "-o", options, "both", self.folder / "both")
        return both / binary.name

    @for_each("chmod", "xino")
    def test_overlay_keeps_names_after(self, change):
        binary = self.overlay_with(PROGRAMS["deadlock"], change == "xino")
        if change == "chmod":
            binary.chmod(0o775)
        target = self.hang(binary)
        inodes = {int(fields[4]) for fields in processes.mappings(target.pid)
                  if fields[-1] == str(binary)}
        self.assertNotIn(os.stat(binary).st_ino, inodes, "this kernel shows no difference")
        self.expect_deadlock(self.dlwatch("-p", target.pid))
        for probe in PROBES:
            self.expect_deadlock(self.dlwatch(f"--probe={probe}", binary))

    def test_overlay_keeps_names_after_chmod_of_a_running_program(self):
        binary = self.overlay_with(PROGRAMS["deadlock"], False)
        target = self.hang(binary)
        binary.chmod(0o775)
        self.expect_deadlock(self.dlwatch("-p", target.pid))
