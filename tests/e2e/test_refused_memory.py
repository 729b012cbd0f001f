"""dlwatch in a container that refuses process_vm_readv."""
import processes
import test_watch
from building import case, program
from harness import FOUND, PROBES, EndToEnd, for_each

DEADLOCK_NAMES = "post_entry audit_entries ledger_lock"


class RefusedMemoryCalls(EndToEnd):
    attach, detach = test_watch.Watch.attach, test_watch.Watch.detach

    def refuse(self, what):
        launcher = program("without_memory_calls.c")
        script = f'#!/bin/sh\nexec "{launcher}" {what} "{self.binary}" "$@"\n'
        self.binary = self.write("refused", script, 0o755)

    @for_each("EPERM", "ENOSYS")
    def test_inversion(self, cause):
        self.refuse(cause)
        for probe in "auto", "trap":
            run = self.dlwatch(f"--probe={probe}", case("orders/plain_inversion.c"))
            self.expect(run, FOUND, "potential-deadlock", names="left_lock right_lock")

    @for_each(*PROBES)
    def test_deadlock_after_fork_and_exec(self, probe):
        self.refuse("EPERM")
        run = self.dlwatch(f"--probe={probe}", "sh", "-c", f"{program('deadlock.c')}; true")
        self.expect(run, FOUND, "deadlock", names=DEADLOCK_NAMES)

    @for_each(*PROBES)
    def test_healthy_program_is_left_alone(self, probe):
        self.refuse("EPERM")
        run = self.expect_native_behaviour([case("races/condvar_hand_off.c")], f"--probe={probe}")
        self.assertEqual(run.report + run.stderr, "")

    def test_race(self):
        self.refuse("EPERM")
        run = self.dlwatch("--race=total", case("races/different_locks.c"))
        self.expect(run, FOUND, "data-race")

    def test_look(self):
        self.refuse("ENOSYS")
        run = self.dlwatch("-p", self.hang(program("deadlock.c")).pid)
        self.expect(run, FOUND, "deadlock", names=DEADLOCK_NAMES)

    @for_each("auto", "trap")
    def test_watch(self, probe):
        self.refuse("EPERM")
        target = self.serve(program("without_memory_calls.c"), "EPERM", program("obedient.c"))
        original = processes.code(target.pid)
        watcher = self.attach(target, f"--probe={probe}")
        target.tell("invert")
        self.until_printed(target, "done")
        self.expect(self.detach(watcher), FOUND, "potential-deadlock", names="left_lock")
        self.assertEqual(processes.code(target.pid), original, "the code is not restored")

    @for_each("reads", "writes")
    def test_no_way_is_not_silent(self, what):
        self.refuse(what)
        for probe in "auto", "trap":
            run = self.dlwatch("-q", f"--probe={probe}", case("orders/plain_inversion.c"))
            self.expect(run, 0)
            self.expect_match(run.report + run.stderr, "may be missed")

    def test_no_way_to_read_a_hang_is_not_silent(self):
        self.refuse("reads")
        launched = self.dlwatch("--probe=none", "-t", 1, program("deadlock.c"))
        for run in launched, self.dlwatch("-p", self.hang(program("deadlock.c")).pid):
            self.expect_names(run.report + run.stderr, "process_vm_readv CAP_SYS_PTRACE")
