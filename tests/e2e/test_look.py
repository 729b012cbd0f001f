"""-p and --core: one look that changes nothing."""
import os
import resource
import signal
import subprocess
from pathlib import Path

import processes
from building import case, program
from harness import FOUND, REFUSED, EndToEnd, for_each, repeats

NAMES = "post_entry audit_entries ledger_lock audit_lock"


class Look(EndToEnd):
    def test_thousand_idle_threads_in_sixty_lines(self):
        run = self.dlwatch("-p", self.hang(program("deadlock.c"), 1000, moving=1).pid)
        self.expect(run, FOUND, "deadlock", names=f"{NAMES} work_ready")
        self.assertLessEqual(len(run.report.splitlines()), 60)

    def test_healthy_process_gets_an_account(self):
        target = self.until_hung(self.serve(program("light_sleepers.c")))
        self.expect(self.dlwatch("-p", target.pid), 0, "snapshot",
                    names="in_epoll in_long_write")

    def test_descendants(self):
        shell = self.hang("sh", "-c", '"$0"; exit', program("deadlock.c"))
        self.expect(self.dlwatch("-p", shell.pid), FOUND, "deadlock", names=NAMES)

    def test_on_deadlock_kill(self):
        target = self.hang(program("deadlock.c"))
        self.expect(self.dlwatch("-p", target.pid, "--on-deadlock=kill"), FOUND, "deadlock")
        self.assertEqual(target.wait().status, -signal.SIGKILL)

    def test_relock_is_reported_at_once(self):
        target = self.hang(case("stalls/relock_beside_running_thread.c"), moving=1)
        run = self.dlwatch("-p", target.pid)
        self.expect(run, FOUND, "deadlock", names="spool_lock")
        self.expect_match(run.report, r"(?i)assum")

    def test_never_disturbs(self):
        target = self.until_hung(self.serve(program("light_sleepers.c")))
        before = processes.code(target.pid)

        def ticks_despite_looks():
            self.expect(self.dlwatch("--all", "-p", target.pid), 0, "snapshot")
            return target.stdout.count("tick") >= 2
        self.until(ticks_despite_looks, "a timeout to run out between looks", target)
        self.assertEqual(processes.code(target.pid), before, "the code has changed")
        self.assertEqual((target.wait().status, target.stdout.split()[-1]), (0, "right"))

    def test_never_cries_wolf(self):
        target = self.serve(program("busy.c"))
        for _ in range(repeats(25, 200)):
            self.expect(self.dlwatch("-p", target.pid), 0, "snapshot")
        self.assertEqual((target.wait().status, target.stdout), (0, "ready\nright\n"))

    def test_stopped_process_stays_stopped(self):
        target = self.serve(program("obedient.c"))
        target.process.send_signal(signal.SIGSTOP)
        self.until(lambda: processes.states(target.pid) == {"T"}, "the process to stop")
        self.expect(self.dlwatch("-p", target.pid), 0, "snapshot")
        self.until(lambda: processes.states(target.pid) == {"T"}, "the process to be stopped")
        target.process.send_signal(signal.SIGCONT)
        self.assertEqual(target.wait().status, 0)

    def test_under_gdb(self):
        target = self.hang(program("deadlock.c"))
        debugger = self.start("gdb", "-nx", "-q", "-p", target.pid, stdin=subprocess.PIPE)
        self.until(lambda: "(gdb)" in debugger.stdout, "gdb's prompt", debugger)
        self.expect(self.dlwatch("-p", target.pid), FOUND, "deadlock", names=NAMES)

    def unshare(self, *options):
        command = ["unshare", *([] if os.geteuid() == 0 else ["--map-root-user"]), *options]
        if self.execute(*command, "true").status:
            self.skipTest("cannot make namespaces here")
        return command

    def test_other_pid_namespace(self):
        outer = self.hang(*self.unshare("--pid", "--fork"), program("deadlock.c"), 1, moving=1)
        run = self.dlwatch("-p", processes.descendants(outer.pid)[-1])
        self.expect(run, FOUND, "deadlock", names=NAMES)

    def test_launch_into_other_pid_namespace(self):
        run = self.dlwatch(*self.unshare("--pid", "--fork"), program("deadlock.c"), 1)
        self.expect(run, FOUND, "deadlock", names=NAMES)

    def test_other_mount_namespace(self):
        """Outside the namespace, the same path holds another program."""
        (self.folder / "bin").mkdir()
        self.copy(case("hangs/c11_mutexes.c")).rename(self.folder / "bin" / "app")
        script = 'mount -t tmpfs none bin && cp "$0" bin/app && exec bin/app'
        target = self.hang(*self.unshare("--mount"), "sh", "-c", script, program("deadlock.c"))
        self.expect(self.dlwatch("-p", target.pid), FOUND, "deadlock", names=NAMES)

    @for_each("deleted", "upgraded")
    def test_binary(self, fate):
        binary = self.copy(program("deadlock.c"))
        target = self.hang(binary)
        binary.unlink()
        if fate == "upgraded":
            self.copy(case("hangs/c11_mutexes.c")).rename(binary)
        self.expect(self.dlwatch("-p", target.pid), FOUND, "deadlock", names=NAMES)

    def test_without_privileges(self):
        self.become_nobody()
        target = self.hang(self.copy(program("deadlock.c")))
        self.expect(self.dlwatch("-p", target.pid), FOUND, "deadlock", names=NAMES)

    def test_corrupt_locks_and_stacks(self):
        for seed in range(repeats(5, 50)):
            target = self.until_hung(self.start(program("corrupt.c"), seed, stdin=subprocess.PIPE))
            target.tell("")
            self.until_printed(target, "wrecked")
            run = self.dlwatch("--all", "-p", target.pid)
            self.assertIn(run.status, (0, FOUND))
            self.expect_names(run.report, "wait_on_victim")


class BadPid(EndToEnd):
    def test_no_such_pid(self):
        for watch in [], ["--watch"]:
            run = self.execute(self.binary, "-p", 2**31 - 1, *watch)  # above any pid_max
            self.expect_refusal(run, names=str(2**31 - 1))

    def test_not_a_pid(self):
        self.expect_refusal(self.execute(self.binary, "-p", "twelve"), names="twelve")

    def test_zombie(self):
        zombie = self.start("true")
        os.waitid(os.P_PID, zombie.pid, os.WEXITED | os.WNOWAIT)
        self.expect_refusal(self.execute(self.binary, "-p", zombie.pid), names="zombie")

    def test_no_permission(self):
        self.need_root()
        target = self.hang(program("deadlock.c"))
        self.become_nobody()
        run = self.execute(self.binary, "-p", target.pid)
        self.expect_refusal(run)
        self.expect_match(run.stderr, r"root|sudo|CAP_SYS_PTRACE")


class Cores(EndToEnd):
    def core_of_deadlock(self):
        return self.dump_core(self.hang(program("deadlock.c")).pid)

    def test_core_finds_its_program(self):
        self.expect(self.dlwatch("--core", self.core_of_deadlock()), FOUND, "deadlock", names=NAMES)

    def test_core_with_moved_program(self):
        binary = self.copy(program("deadlock.c"))
        core = self.dump_core(self.hang(binary).pid)
        run = self.dlwatch("--core", core, binary.rename(self.folder / "moved"))
        self.expect(run, FOUND, "deadlock", names=NAMES)

    def test_kernel_core(self):
        pattern = Path("/proc/sys/kernel/core_pattern").read_text()
        if not pattern.startswith("core") or resource.getrlimit(resource.RLIMIT_CORE)[1] != -1:
            self.skipTest("the kernel does not write cores to the working directory")
        target = self.hang("sh", "-c", 'ulimit -c unlimited; exec "$0"', program("deadlock.c"))
        target.process.send_signal(signal.SIGABRT)
        target.wait()
        (core,) = self.folder.glob("core*")
        self.expect(self.dlwatch("--core", core), FOUND, "deadlock", names=NAMES)

    def test_core_of_healthy_process(self):
        core = self.dump_core(self.until_hung(self.serve(program("obedient.c"))).pid)
        self.expect(self.dlwatch("--core", core), 0, "snapshot", names="main")

    def test_truncated_core(self):
        core = self.core_of_deadlock()
        for size in core.stat().st_size // 2, 1000, 10, 0:
            os.truncate(core, size)
            self.expect_refusal(self.execute(self.binary, "--core", core))

    def test_core_of_another_architecture(self):
        core = self.core_of_deadlock()
        with open(core, "r+b") as file:
            file.seek(18)  # e_machine
            file.write((243).to_bytes(2, "little"))  # RISC-V
        self.expect_refusal(self.execute(self.binary, "--core", core))

    def test_not_a_core(self):
        for path in program("deadlock.c"), self.write("text", "text\n"), "absent", self.folder:
            self.expect_refusal(self.execute(self.binary, "--core", path))

    def test_core_with_wrong_program(self):
        run = self.execute(self.binary, "--core", self.core_of_deadlock(), program("obedient.c"))
        self.expect_refusal(run, REFUSED, "obedient")
