"""Yama's ptrace_scope, for an ordinary user unless a test says root. run.sh boots with each one."""
import signal
from pathlib import Path

import processes
import test_watch
from harness import FOUND, PROBES, EndToEnd, for_each
from prebuilt import PROGRAMS

# Steps of routes.c. ROUTES is that program again.
ROUTES = {
    "command": "", "fork": "lock fork", "spawn": "posix_spawn ROUTES", "daemon": "lock daemon",
    "exec_in_daemon": "daemon execve ROUTES", "daemon_of_daemon": "daemon lock daemon",
}


class Yama(EndToEnd):
    scope = 0

    def setUp(self):
        super().setUp()
        self.assertEqual(int(Path("/proc/sys/kernel/yama/ptrace_scope").read_text()), self.scope)

    def command(self, steps):
        routes = self.copy(PROGRAMS["routes"])
        return [routes if word == "ROUTES" else word for word in ["ROUTES", *steps.split()]]

    def expect_refused_command(self, probe, remedy):
        run = self.execute(self.binary, f"--probe={probe}", *self.command("pid deadlock"))
        self.expect_refusal(run, names=f"ptrace_scope {self.scope} {remedy}")
        self.expect_nothing_left()

    def expect_refused_process(self, remedy):
        target = self.start(self.copy(PROGRAMS["private"]))
        self.until(lambda: len(processes.live_threads(target.pid)) == 3, "threads")
        for options in [], ["--watch"], ["--watch", "--probe=trap"], ["--contention"]:
            run = self.execute(self.binary, "-p", target.pid, *options)
            self.expect_refusal(run, names=f"ptrace_scope {self.scope} {remedy}")


class Descendants(Yama):
    scope = 1
    attach, detach = test_watch.Watch.attach, test_watch.Watch.detach

    def setUp(self):
        super().setUp()
        self.become_nobody()

    @for_each(*ROUTES)
    def test_scope_1_finds_bugs_in(self, route):
        command = self.command(f"{ROUTES[route]} pid")
        for probe in PROBES:
            run = self.dlwatch(f"--probe={probe}", *command, "deadlock")
            self.expect(run, FOUND, "deadlock", names="go_left go_right")
            self.expect_nothing_left()
        for probe in "auto", "trap":
            run = self.dlwatch(f"--probe={probe}", *command, "invert")
            self.expect(run, FOUND, "potential-deadlock", names="left_first right_first")

    @for_each(*PROBES)
    def test_scope_1_leaves_a_healthy_daemon_alone(self, probe):
        run = self.dlwatch(f"--probe={probe}", *self.command("lock daemon lock pid"))
        self.expect(run, 0)
        self.assertEqual((run.report + run.stderr, run.stdout.strip().isdigit()), ("", True))

    @for_each(*PROBES)
    def test_scope_1_lets_a_daemon_outlive_the_command(self, probe):
        script = "(sh -c 'read word <wake; echo $word' &); exit 3"
        self.prepare("mkfifo", "wake")
        run = self.dlwatch(f"--probe={probe}", "sh", "-c", script)
        self.expect(run, 3)
        (self.folder / "wake").write_text("alive\n")
        self.until(lambda: run.stdout == "alive\n", "the daemon")

    def test_scope_1_refuses_a_process(self):
        self.expect_refused_process("sudo")

    def test_scope_1_looks_at_a_process_that_allows_it(self):
        target = self.hang(self.copy(PROGRAMS["deadlock"]))
        self.expect(self.dlwatch("-p", target.pid), FOUND, "deadlock", names="ledger_lock")

    @for_each("auto", "trap")
    def test_scope_1_watches_a_process_that_allows_it(self, probe):
        target = self.serve(self.copy(PROGRAMS["obedient"]))
        watcher = self.attach(target, f"--probe={probe}")
        target.tell("invert")
        self.until_printed(target, "done")
        self.expect(self.detach(watcher), FOUND, "potential-deadlock", names="left_lock")


class Administrators(Yama):
    scope = 2

    @for_each(*PROBES)
    def test_scope_2_refuses_a_command(self, probe):
        self.become_nobody()
        self.expect_refused_command(probe, "sudo")

    def test_scope_2_refuses_a_process(self):
        self.become_nobody()
        self.expect_refused_process("sudo")

    def test_scope_2_tells_root_in_a_container_of_the_capability(self):
        run = self.execute("setpriv", "--bounding-set=-sys_ptrace", self.binary, "true")
        self.expect_refusal(run, names="ptrace_scope --cap-add=SYS_PTRACE")

    @for_each(*PROBES)
    def test_scope_2_lets_root_watch_a_daemon(self, probe):
        run = self.dlwatch(f"--probe={probe}", *self.command("daemon pid deadlock"))
        self.expect(run, FOUND, "deadlock", names="go_left go_right")


class Nobody(Yama):
    scope = 3

    @for_each(*PROBES)
    def test_scope_3_refuses_a_command(self, probe):
        self.expect_refused_command(probe, "--core")
        self.become_nobody()
        self.expect_refused_command(probe, "--core")

    def test_scope_3_refuses_a_process(self):
        self.expect_refused_process("--core")

    def test_scope_3_reads_a_core(self):
        self.become_nobody()
        binary = self.copy(PROGRAMS["private"])
        target = self.start("sh", "-c", f"ulimit -c unlimited; exec {binary}")
        samples = []

        def settled():
            """Yama hides the calls that until_hung() reads."""
            samples.append([processes.status_field(task, "voluntary_ctxt_switches")
                            for task in processes.live_threads(target.pid)
                            if processes.status_field(task, "State") == "S"])
            return len(samples[-1]) == 3 and samples[-5:] == [samples[-1]] * 5
        self.until(settled, "the deadlock", target)
        target.process.send_signal(signal.SIGABRT)
        target.wait()
        self.expect(self.dlwatch("--core", "core"), FOUND, "deadlock", names="ledger_lock")
