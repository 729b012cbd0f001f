"""Process trees: what is found in them, what ends them, and what is left afterwards."""
import contextlib
import os
import random
import shutil
import signal
import subprocess
import time

import processes
from building import case, program
from harness import FOUND, PROBES, TIMED_OUT, EndToEnd, for_each, repeats, text_of


class Trees(EndToEnd):
    @for_each(*PROBES)
    def test_deadlock_under_make_and_sh(self, probe):
        self.write("check.sh", f"#!/bin/sh\nsleep 1000 &\nsetsid sleep 1000 &\n"
                               f"{program('deadlock.c')} 2\necho unreachable\n", 0o755)
        self.write("Makefile", "check:\n\t@./check.sh\n")
        run = self.dlwatch(f"--probe={probe}", "make", "check")
        self.expect(run, FOUND, "deadlock", names="post_entry make check.sh")
        self.expect_nothing_left()
        self.assertEqual(run.stdout, "")

    @for_each(*PROBES)
    def test_timeout_ends_the_tree(self, probe):
        run = self.dlwatch(f"--probe={probe}", "-t", "1.5", "sh", "-c",
                           "trap '' TERM; setsid sleep 1000 & sleep 1000; echo unreachable")
        self.expect(run, TIMED_OUT, "timeout", names="sleep")
        self.expect_nothing_left()
        self.assertEqual(run.stdout, "")

    def test_script_kills_its_background_fixture(self):
        fixture = case("hangs/wakeup_wrong_condvar.c")
        self.expect(self.dlwatch("sh", "-c", '"$0" & sleep 0.5; kill $!', fixture), 0)

    def test_foreground_job_is_proven_beside_a_background_one(self):
        run = self.dlwatch("sh", "-c", 'sleep 1000 & "$0"; :', case("hangs/wakeup_wrong_condvar.c"))
        self.expect(run, FOUND, "deadlock", names="space_free")

    def test_timeout_after_a_deadlock_that_was_left_alone(self):
        run = self.dlwatch("--on-deadlock=continue", "-t", "1", program("deadlock.c"))
        self.expect(run, FOUND, "deadlock")
        self.expect_nothing_left()

    def test_readiness_signal_reaches_our_parent(self):
        script = 'trap "echo told" USR1; "$0" sh -c \'kill -USR1 $PPID; sleep 0.3\'; echo $?'
        self.assertEqual(self.execute("sh", "-c", script, self.binary).stdout, "told\n0\n")

    def test_timeout_not_reached(self):
        self.expect(self.dlwatch("--timeout=2h", "sh", "-c", "exit 4"), 4)

    def test_timeout_settles_a_relock(self):
        run = self.dlwatch("--timeout=1", case("stalls/relock_beside_running_thread.c"))
        self.expect(run, FOUND, "deadlock", names="spool_lock")

    def test_stall_zero_is_off(self):
        self.expect(self.dlwatch("--stall=0", case("stalls/slow_owner.c")), 3)

    @for_each(*PROBES)
    def test_survivor_is_released(self, probe):
        script = 'exec 3<&0; "$0" <&3 >survivor & until [ -s survivor ]; do sleep 0.01; done'
        run = self.start_dlwatch(f"--probe={probe}", "sh", "-c", script, program("busy.c"),
                                 stdin=subprocess.PIPE)
        self.until(lambda: run.status is not None, "dlwatch to end before the survivor")
        (survivor,) = processes.descendants(os.getpid())
        self.assertFalse(processes.is_traced(survivor))
        self.expect(run.wait(), 0)
        self.expect_nothing_left()
        self.assertEqual(text_of(self.folder / "survivor"), "ready\nright\n")

    @for_each("auto", "trap")
    def test_killed_dlwatch_leaves_no_traps(self, probe):
        """The command either dies with dlwatch or goes on in good health."""
        run = self.serve_under_dlwatch(f"--probe={probe}", program("obedient.c"))
        command = processes.named(processes.descendants(run.pid), "obedient")
        os.kill(run.pid, signal.SIGKILL)
        self.until(lambda: run.status is not None, "dlwatch to die")
        with contextlib.suppress(BrokenPipeError):
            os.write(run.process.stdin.fileno(), b"invert\n")
        run.wait()
        self.expect_nothing_left()
        self.assertIn(os.waitstatus_to_exitcode(os.waitpid(command, 0)[1]), (0, -signal.SIGKILL))

    @for_each("auto", "none")
    def test_output_closed_early(self, probe):
        """A reader sees end of file when the command closes its output, not when dlwatch ends."""
        run = self.start_dlwatch(f"--probe={probe}", "sh", "-c", "echo last; exec >&-; read line",
                                 stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        with run.process.stdout as output:
            reader = self.execute("cat", stdin=output)
        self.assertEqual((reader.stdout, run.status), ("last\n", None))
        run.tell("")
        self.expect(run.wait(), 0)

    @for_each("auto", "none")
    def test_input_closed_early(self, probe):
        writer = self.start("yes", stdout=subprocess.PIPE)
        with writer.process.stdout as output:
            self.start_dlwatch(f"--probe={probe}", "sh", "-c", "exec <&- sleep 1000", stdin=output)
        self.assertEqual(writer.wait().status, -signal.SIGPIPE)

    def test_standard_streams_closed_from_the_start(self):
        script = '"$0" --json found sh -c "[ ! -e /proc/self/fd/1 ] && exec $1" <&- >&- 2>&-'
        run = self.execute("sh", "-c", script, self.binary, program("deadlock.c"))
        self.assertEqual(run.status, FOUND)
        self.assertEqual(len(text_of(self.folder / "found").splitlines()), 1)

    def test_pipe_from_outside_is_never_proven(self):
        run = self.start_dlwatch("--timeout=1", "cat", stdin=subprocess.PIPE)
        self.until(lambda: run.status is not None, "the timeout")
        self.expect(run, TIMED_OUT, "timeout")

    def test_parallel_jobs_each_report(self):
        run = self.dlwatch("sh", "-c", '"$0" & "$1" & wait', case("orders/plain_inversion.c"),
                           case("orders/read_against_write.c"))
        self.expect(run, FOUND, *["potential-deadlock"] * 2, names="left_first write_last")

    def test_each_program_starts_with_clean_records(self):
        """They reuse the memory, and the unwind rules, of those that came before."""
        script = 'for i in 1 2 3 4 5; do "$0"; echo ping | "$1"; done; "$2"'
        run = self.dlwatch("sh", "-c", script, case("orders/reads_around_mutex.c"),
                           program("obedient.c"), case("orders/plain_inversion.c"))
        self.expect(run, FOUND, "potential-deadlock", names="left_first")

    def test_command_in_its_own_pid_namespace(self):
        """There, the path to dlwatch's own files leads nowhere."""
        unshare = ["unshare", "--user", "--map-root-user", "--pid", "--fork", "--mount-proc"]
        if subprocess.run([*unshare, "true"], stderr=subprocess.DEVNULL).returncode:
            self.skipTest("namespaces are not allowed here")
        run = self.dlwatch(*unshare, case("orders/plain_inversion.c"))
        self.expect(run, FOUND, "potential-deadlock", names="left_first")

    def test_descendant_survives_a_kill_amid_its_execs(self):
        loop = ("echo ready; until [ -e enough ]; do /bin/true || echo $? >>harmed; done; "
                "echo >>ended")
        for round_number in range(1, repeats(8, 200) + 1):
            run = self.serve_under_dlwatch("sh", "-c", 'sh -c "$0" & wait', loop)
            time.sleep(random.uniform(0, 0.01))
            os.kill(run.pid, signal.SIGKILL)
            self.until(lambda: run.status is not None, "dlwatch to die")
            (self.folder / "enough").touch()
            self.expect_nothing_left()
            (self.folder / "enough").unlink()
            self.assertEqual(len(text_of(self.folder / "ended")), round_number)
        self.assertEqual(text_of(self.folder / "harmed"), "")


class Actions(EndToEnd):
    @for_each("auto", "none")
    def test_kill(self, probe):
        run = self.dlwatch(f"--probe={probe}", "--on-deadlock=kill", "sh", "-c",
                           '"$0"; echo went on', program("deadlock.c"))
        self.expect(run, FOUND, "deadlock")
        self.expect_nothing_left()
        self.assertEqual(run.stdout, "")

    @for_each("auto", "none")
    def test_kill_process(self, probe):
        run = self.dlwatch(f"--probe={probe}", "--on-deadlock=kill-process", "sh", "-c",
                           '"$0"; "$1"; echo went on', program("deadlock.c"),
                           case("hangs/c11_mutexes.c"))
        self.expect(run, FOUND, "deadlock", "deadlock", names="post_entry decode")
        self.assertEqual(run.stdout, "went on\n")

    @for_each(*PROBES)
    def test_stop(self, probe):
        run = self.dlwatch(f"--probe={probe}", "--on-deadlock=stop", program("deadlock.c"))
        self.expect(run, FOUND, "deadlock")
        (stopped,) = processes.descendants(os.getpid())
        self.until(lambda: processes.states(stopped) == {"T"}, "the process to stop")
        self.assertFalse(processes.is_traced(stopped))
        debugger = self.prepare("gdb", "-nx", "-batch", "-p", stopped, "-ex", "thread apply all bt")
        self.expect_names(debugger.stdout, "post_entry audit_entries")

    @for_each("auto", "none")
    def test_continue(self, probe):
        run = self.serve_under_dlwatch(f"--probe={probe}", "--on-deadlock=continue",
                                       program("obedient.c"))
        run.tell("deadlock")
        self.until(lambda: run.kinds, "the finding", run)
        run.tell("ping")
        self.expect(run.wait(), FOUND, "deadlock")
        self.assertEqual(run.stdout.split(), ["ready", "done", "done", "bye"])

    @for_each("auto", "trap")
    def test_halt_on_error(self, probe):
        run = self.serve_under_dlwatch(f"--probe={probe}", "--halt-on-error", program("obedient.c"))
        run.tell("invert")
        self.until(lambda: run.status is not None, "dlwatch to halt")
        self.expect(run, FOUND, "potential-deadlock")
        self.expect_nothing_left()

    def test_prediction_lets_the_command_finish(self):
        run = self.serve_under_dlwatch(program("obedient.c"))
        run.tell("invert")
        self.until(lambda: run.kinds, "the finding", run)
        self.expect(run.wait(), FOUND, "potential-deadlock")
        self.assertEqual(run.stdout.split(), ["ready", "done", "bye"])


class LettingGo(EndToEnd):
    @for_each("auto", "none")
    def test_set_uid_child_keeps_its_privilege(self, probe):
        self.need_root()
        self.become_nobody()
        binary = self.copy(shutil.which("id"))
        os.chown(binary, 1, -1)
        binary.chmod(0o4755)
        if self.execute(binary, "-u").stdout != "1\n":
            self.skipTest("set-uid has no effect here")
        for command in [binary, "-u"], ["sh", "-c", '"$0" -u; exit', binary]:
            run = self.expect_native_behaviour(command, f"--probe={probe}")
            self.assertEqual(len(run.report.splitlines()), int(probe == "auto"), "remarks")

    @for_each("auto", "none")
    def test_gdb_inside(self, probe):
        run = self.dlwatch(f"--probe={probe}", "gdb", "-nx", "-batch", "-ex", "break left_first",
                           "-ex", "run", "-ex", "backtrace", "-ex", "continue",
                           case("orders/gate_held_for_writing.c"))
        self.expect(run, 0)
        self.expect_match(run.stdout, r"(?s)#0 +left_first.*exited normally")

    @for_each("auto", "none")
    def test_strace_inside(self, probe):
        run = self.dlwatch(f"--probe={probe}", "strace", "-f", "-o", "calls",
                           case("transparent/errno_kept.c"))
        self.expect(run, 0)
        self.expect_names(text_of(self.folder / "calls"), "execve exit_group")
        self.assertEqual(bool(run.report), probe != "none", "a remark on what went unwatched")

    @for_each(*PROBES)
    def test_without_privileges(self, probe):
        self.become_nobody()
        run = self.dlwatch(f"--probe={probe}", self.copy(program("deadlock.c")))
        self.expect(run, FOUND, "deadlock", names="post_entry audit_lock")
