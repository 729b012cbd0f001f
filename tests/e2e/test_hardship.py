"""dlwatch itself under hostile conditions: filters, limits, sudden deaths and wild writes."""
import os
import random
import signal
import time

import processes
from building import case, program
from harness import FOUND, REFUSED, EndToEnd, for_each, repeats


class Hardship(EndToEnd):
    def test_auto_uses_int3_where_the_recorder_cannot_be_mapped(self):
        run = self.dlwatch("-v", case("orders/no_free_descriptor.c", "-static"))
        self.expect(run, FOUND, "potential-deadlock", names="left_first right_first")
        self.expect_match(run.report, "int3 breakpoints")

    def test_fast_never_uses_int3(self):
        run = self.dlwatch("-v", "--probe=fast", case("orders/no_free_descriptor.c", "-static"))
        self.expect(run, 0)
        self.expect_match(run.report, "only hangs")
        self.assertNotIn("int3 breakpoints", run.report)

    @for_each("dynamic", "static")
    def test_filter_in_the_tree_leaves_int3(self, linking):
        self.become_nobody()
        inverted = self.copy(case("orders/plain_inversion.c", *["-static"] * (linking == "static")))
        run = self.dlwatch("-v", self.copy(program("filtered.c")), "memfd", inverted)
        self.expect(run, FOUND, "potential-deadlock")
        self.expect_match(run.report, "int3 breakpoints")

    def test_filter_on_dlwatch_itself(self):
        run = self.execute(program("filtered.c"), "memfd", self.binary, program("deadlock.c"))
        self.assertEqual(run.status, FOUND)

    def test_watch_keeps_out_of_a_filtered_process(self):
        self.become_nobody()
        target = self.serve(self.copy(program("filtered.c")), "memfd", self.copy(program("busy.c")))
        original = processes.code(target.pid)
        watcher = self.start_dlwatch("-p", target.pid, "--watch")
        self.until(lambda: "only hangs" in watcher.report, "the remark", watcher, target)
        self.assertEqual(processes.code(target.pid), original)
        watcher.process.send_signal(signal.SIGINT)
        self.expect(watcher.wait(), 0)
        self.assertEqual((target.wait().status, target.stdout.split()[-1]), (0, "right"))

    def test_ptrace_refused_by_a_filter(self):
        run = self.execute(program("filtered.c"), "ptrace", self.binary, "echo", "started")
        self.assertEqual((run.status, run.stdout), (REFUSED, ""))
        self.expect_match(run.stderr, "seccomp")

    @for_each("-n 16", "-v 200000", "-f 100", "-s 256", "-s 64")
    def test_low_limit(self, limit):
        if "-v" in limit and b"__asan_init" in self.binary.read_bytes():
            self.skipTest("AddressSanitizer needs the address space")
        run = self.execute("sh", "-c", f'ulimit {limit}; exec "$@"', "sh", self.binary,
                           case("orders/plain_inversion.c"))
        self.assertEqual(run.status, FOUND)

    @for_each(*range(8, 14))
    def test_too_few_descriptors_are_never_silent(self, count):
        run = self.execute("sh", "-c", f'ulimit -n {count}; exec "$@"', "sh", self.binary,
                           case("orders/plain_inversion.c"))
        self.assertIn(run.status, (FOUND, REFUSED))
        self.expect_match(run.stderr, "dlwatch: ")

    @for_each("auto", "trap")
    def test_command_killed_at_random_moments(self, probe):
        chance = random.Random(1)
        for _ in range(repeats(15, 300)):
            run = self.start_dlwatch(f"--probe={probe}", "sh", "-c", 'echo $$; exec "$0"',
                                     case("transparent/thread_churn.c"))
            self.until(lambda: run.stdout, "the pid", run)
            time.sleep(chance.uniform(0, 0.02))
            os.kill(int(run.stdout.split()[0]), signal.SIGKILL)
            self.expect(run.wait(), -signal.SIGKILL)
        self.expect_nothing_left()

    @for_each("auto", "trap")
    def test_children_killed_at_random_moments(self, probe):
        script = ('for i in $(seq "$1"); do "$0" >/dev/null & sleep 0.00$((i % 10)); kill -9 $!; '
                  'wait; done; echo done')
        run = self.dlwatch(f"--probe={probe}", "sh", "-c", script,
                           case("transparent/fork_with_atfork.c"), repeats(60, 1000))
        self.expect(run, 0)
        self.assertEqual((run.stdout, run.report), ("done\n", ""))
        self.expect_nothing_left()

    def test_target_scribbles_on_the_records(self):
        for seed in range(repeats(10, 300)):
            run = self.dlwatch("sh", "-c", '"$0" "$1"; echo over', program("scribbler.c"), seed)
            self.assertEqual((run.stdout, run.status in (0, FOUND)), ("over\n", True))

    def test_process_that_shuts_us_out(self):
        self.become_nobody()
        run = self.dlwatch("sh", "-c", '"$0" | cat', self.copy(program("undumpable.c")))
        self.expect(run, 0)
        self.assertEqual(run.stdout, "survived\n")
        self.expect_match(run.report, "CAP_SYS_PTRACE")

    @for_each("auto", "none")
    def test_threads_parked_by_a_shutdown(self, probe):
        self.expect(self.dlwatch(f"--probe={probe}", program("parks_at_shutdown.c")), 0)

    @for_each("auto", "trap")
    def test_second_libc_is_watched(self, probe):
        run = self.dlwatch(f"--probe={probe}", program("second_libc.c"))
        self.expect(run, FOUND, "potential-deadlock", names="left right")

    def test_auditor_with_a_libc_of_its_own(self):
        auditor = program("auditor.c", "-shared", "-fPIC")
        run = self.dlwatch("env", f"LD_AUDIT={auditor}", case("orders/plain_inversion.c"))
        self.expect(run, FOUND, "potential-deadlock", names="left_first")

    @for_each("auto", "trap")
    def test_children_killed_while_they_start(self, probe):
        run = self.dlwatch(f"--probe={probe}", program("kills_newborns.c"))
        self.assertEqual((run.status, run.report), (0, ""))

    def test_proc_of_another_namespace_is_refused(self):
        unshare = ["unshare", "--user", "--map-root-user", "--pid", "--fork"]
        if self.execute(*unshare, "true").status:
            self.skipTest("namespaces are not allowed here")
        run = self.execute(*unshare, self.binary, "true")
        self.assertEqual(run.status, REFUSED)
        self.expect_match(run.stderr, "another pid namespace")

    def test_waiter_that_is_slow_to_die_at_the_exit(self):
        run = self.serve_under_dlwatch("--probe=none", program("slow_to_die.c"))
        self.until(lambda: any(map(processes.is_traced, processes.descendants(run.pid))),
                   "the waiter to be traced", run)
        self.expect(run.wait(), FOUND, "deadlock", names="journal")
        self.expect_nothing_left()
