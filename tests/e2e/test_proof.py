"""What dlwatch cannot see counts against proof, and a proof that waited states its assumption."""
import subprocess
import sys

from building import PROGRAMS, case, program
from harness import FOUND, PROBES, EndToEnd, for_each

NEW_PID_NAMESPACE = ["unshare", "--user", "--map-root-user", "--pid", "--fork", "--mount-proc"]


class Proof(EndToEnd):
    def need_namespaces(self):
        if subprocess.run([*NEW_PID_NAMESPACE, "true"], stderr=subprocess.DEVNULL).returncode:
            self.skipTest("namespaces are not allowed here")

    @for_each(*PROBES)
    def test_peer_that_may_not_be_inspected(self, probe):
        self.become_nobody()
        self.expect_native_behaviour([self.copy(program("undumpable_child_posts.c"))],
                                     f"--probe={probe}")

    def test_ordinary_user_still_gets_a_pipe_proven(self):
        self.become_nobody()
        binary = self.copy(case("hangs/waitpid_before_reading.c"))
        self.expect(self.dlwatch(binary), FOUND, "deadlock", names="write_output")

    @for_each("auto", "none")
    def test_pipe_in_an_io_uring(self, probe):
        if self.execute(program("pipe_in_io_uring.c")).status == 77:
            self.skipTest("io_uring is not allowed here")
        self.expect(self.dlwatch(f"--probe={probe}", program("pipe_in_io_uring.c")), 0)

    @for_each("dlwatch", "command", "holder")
    def test_robust_mutex_shared_with_the_pid_namespace_of(self, confined):
        self.need_namespaces()
        binary = program("shared_robust_lock.c")
        self.prepare(binary, "make")
        holder = self.serve(*NEW_PID_NAMESPACE * (confined != "dlwatch"), binary, "hold")
        taker = self.start(*NEW_PID_NAMESPACE * (confined == "dlwatch"), self.binary, "--stall=0.3",
                           *NEW_PID_NAMESPACE * (confined == "command"), binary, "take")
        self.until(lambda: "SUMMARY" in taker.stderr, "a report", taker)
        holder.wait()
        self.assertEqual(taker.wait().status, 0)
        self.expect_match(taker.stderr, r"SUMMARY: dlwatch: stall")

    @for_each("auto", "none")
    def test_slow_python_exit(self, probe):
        self.expect_native_behaviour([sys.executable, PROGRAMS / "daemon_threads_at_exit.py"],
                                     f"--probe={probe}")

    @for_each("auto", "none")
    def test_gone_owner_at_exit_gets_a_remark(self, probe):
        run = self.dlwatch(f"--probe={probe}", case("transparent/owner_gone_before_exit.c"))
        self.expect(run, 0)
        self.expect_match(run.report, "whose owner had gone")

    def test_alarm_set_by_number(self):
        self.expect(self.dlwatch(case("transparent/timer_ends_the_wait.c"), "raw"), 0)

    def test_proof_that_waited_states_its_assumption(self):
        script = '"$0" & sleep 1000'
        run = self.dlwatch("--stall=0.3", "sh", "-c", script, case("hangs/flocks_crossed.c"))
        self.expect(run, FOUND, "deadlock")
        self.expect_match(run.report, "assumes that no signal interrupts")

    def test_tracer_inside_another_pid_namespace(self):
        self.need_namespaces()
        run = self.dlwatch(*NEW_PID_NAMESPACE, "strace", "-f", "-o", "calls",
                           case("transparent/errno_kept.c"))
        self.expect(run, 0)
