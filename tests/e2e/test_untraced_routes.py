"""Each way to start a process or a program: it runs untraced, and its bugs are still found."""
import os
import shutil

from building import program
from harness import FOUND, EndToEnd, add_test, for_each

# Steps of routes.c, up to the bug. ROUTES is that program again, and GO is launcher.go.
FORKS = ("fork", "_Fork", "SYS_fork", "SYS_clone", "inline_fork", "daemon")
ROUTES = {
    "command": "",
    **{fork: f"lock {fork}" for fork in FORKS},
    "fork_of_fork": "fork fork",
    "fork_in_thread": "thread lock fork",
    "pid_namespace": "lock pid_namespace",
    **{call: f"lock {call} ROUTES" for call in ("vfork", "posix_spawn", "system")},
    **{f"{call}_in_thread": f"thread {call} ROUTES" for call in ("execve", "execveat", "fexecve")},
    "exec_in_fork": "fork execve ROUTES",
    "exec_in_daemon": "daemon execve ROUTES",
    "failed_exec": "failed_exec",
    "exec_after_failed_exec": "thread failed_exec execve ROUTES",
    "dlopen": "lock dlopen",
    "go_run": "execve GO run ROUTES",
    "go_exec": "execve GO exec ROUTES",
    "setuid": "setuid",
    "setuid_in_fork": "fork setuid",
    "fork_after_setuid": "setuid fork",
    "seccomp": "seccomp",
    "seccomp_in_fork": "fork seccomp",
}
SET_UID_ROUTES = {
    "execve": "fork execve", "execve_in_thread": "thread execve", "fexecve": "fork fexecve",
    "posix_spawn": "posix_spawn", "shell": "system", "go": "execve GO run", "command": None,
}


class Routes(EndToEnd):
    def command(self, steps):
        """Its programs are copies, which an ordinary user can reach."""
        routes = program("routes.c")
        self.copy(f"{routes}.so")
        paths = {"ROUTES": self.copy(routes)}
        if "GO" in steps.split():
            paths["GO"] = self.copy(program("launcher.go"))
        return [paths.get(word, word) for word in ["ROUTES", *steps.split()]]

    def command_as(self, user, steps):
        if "setuid" in steps:
            self.need_root()
        if user == "nobody":
            self.become_nobody()
        if "pid_namespace" in steps and self.execute("unshare", "-Upf", "true").status:
            self.skipTest("namespaces are not allowed here")
        return self.command(steps)

    def expect_in_printed_process(self, run, kind, names):
        self.expect(run, FOUND, kind, names=names)
        self.assertEqual(run.stdout, f"{run.findings[0]['pid']}\n", "the process")
        self.assertNotIn("attached late", run.report)
        self.expect_nothing_left()

    def check_findings(self, steps, user):
        command = [*self.command_as(user, steps), "pid"]
        self.expect_in_printed_process(self.dlwatch(*command, "invert"), "potential-deadlock",
                                       "left_first right_first")
        self.expect_in_printed_process(self.dlwatch(*command, "deadlock"), "deadlock",
                                       "go_left go_right")

    def check_no_tracer(self, steps, user):
        run = self.dlwatch(*self.command_as(user, steps), "tracers")
        self.expect(run, 0)
        self.assertEqual(run.stdout.split(), ["0"] * 4, "each thread's tracer, around its locks")

    @for_each(*FORKS)
    def test_child_keeps_the_holds_of(self, fork):
        """The parent has let go of the lock by the time of the child's first call."""
        hold = "hold_left_last" if fork == "inline_fork" else "hold_left"
        steps = f"{hold} {fork} await_parent pid right_under_hold right_first"
        self.expect_in_printed_process(self.dlwatch(*self.command(steps)), "potential-deadlock",
                                       "hold_left right_under_hold right_first")

    @for_each(*FORKS, "fork fork")
    def test_child_keeps_the_orders_before(self, fork):
        run = self.dlwatch(*self.command(f"left_first {fork} pid right_first"))
        self.expect_in_printed_process(run, "potential-deadlock", "left_first right_first")

    @for_each(*FORKS)
    def test_child_lacks_the_orders_after(self, fork):
        steps = f"lock left_first_in_parent {fork} await_parent right_first"
        self.expect(self.dlwatch("--cycles=all", *self.command(steps)), 0)

    def test_daemon_that_never_locks_fills_a_pipe(self):
        run = self.dlwatch("--stall=500ms", *self.command("daemon pid fill_own_pipe"))
        self.expect_in_printed_process(run, "deadlock", "fill_own_pipe")

    def test_daemon_that_never_locks_waits_for_a_semaphore(self):
        run = self.start_dlwatch("--stall=500ms", *self.command("daemon pid await_no_post"))
        self.until(lambda: run.kinds and "SUMMARY" in run.report, "the finding", run)
        self.assertEqual((run.kinds, run.findings[0]["pid"]), (["stall"], int(run.stdout)))
        self.expect_names(run.report, "await_no_post")

    def test_timeout_without_probes_says_that_daemons_may_be_unseen(self):
        self.assertIn("cannot see a daemon",
                      self.dlwatch("--probe=none", "-t", "100ms", "sleep", 60).report)
        self.assertNotIn("daemon", self.dlwatch("-t", "100ms", "sleep", 60).report)

    @for_each("own_user", "nobody")
    def test_daemon_without_probes_as(self, user):
        run = self.dlwatch("--probe=none", *self.command_as(user, "daemon pid deadlock"))
        self.expect_in_printed_process(run, "deadlock", "go_left go_right")

    @for_each("own_user", "nobody")
    def test_unseen_exec_is_attached_to_late_as(self, user):
        command = self.command_as(user, "fork inline_execve")
        run = self.serve_under_dlwatch(*command, self.copy(program("obedient.c")))
        self.until(lambda: run.kinds or run.tell("invert"), "the finding", run)
        self.expect(run.wait(), FOUND, "potential-deadlock", names="left_first right_first")
        self.assertEqual(run.report.count("attached late"), 1)

    @for_each(*SET_UID_ROUTES)
    def test_unreadable_set_uid_program_by(self, route):
        self.need_root()
        self.become_nobody()
        binary = self.copy(shutil.which("id"))
        os.chown(binary, 1, -1)
        binary.chmod(0o4111)
        if self.execute(binary, "-u").stdout != "1\n":
            self.skipTest("set-uid has no effect here")
        steps = SET_UID_ROUTES[route]
        run = self.dlwatch(*self.command(steps) if steps else [], binary, "-u")
        self.expect(run, 0)
        self.assertEqual(run.stdout, "1\n", "the effective user")
        self.expect_match(run.report, r"\A.*not watched.*\n\Z")


def add_routes():
    for name, steps in ROUTES.items():
        for user in ["own_user"] if "setuid" in steps else ["own_user", "nobody"]:
            add_test(Routes, f"test_findings_{name}_as_{user}", Routes.check_findings, steps, user)
            if "seccomp" not in steps:  # the filter forbids reading /proc
                add_test(Routes, f"test_no_tracer_{name}_as_{user}", Routes.check_no_tracer,
                         steps, user)


add_routes()
