"""--contention and --folded, and what -p gives to scripts."""
import signal
import socket
from datetime import datetime, timezone

import processes
from building import program
from harness import FOUND, PROBES, EndToEnd, for_each


def functions(stack):
    return [frame["function"] for frame in stack]


class Contention(EndToEnd):
    def sample(self, how, *options):
        target = self.serve(program("contended.c"), how)
        run = self.dlwatch("--contention=1", *options, "-p", target.pid)
        self.expect(run, 0, "contention")
        self.assertEqual(target.wait().status, 7)
        return run

    def launch(self, how, *options):
        run = self.serve_under_dlwatch("--contention=2", *options, program("contended.c"), how)
        self.until(lambda: run.findings, "the report", run)
        self.expect(run.wait(), 7, "contention")
        return run

    def test_waiters_and_holder(self):
        run = self.sample("held")
        self.expect_names(run.report, "index_lock look_up flush_index deadlock")
        (lock,) = run.findings[0]["locks"]
        self.assertEqual((lock["name"], lock["most_waiters"]), ("index_lock", 3))
        self.assertAlmostEqual(lock["waited_ms"] / run.findings[0]["elapsed_ms"], 3, delta=0.3)
        self.assertGreater(lock["longest_ms"], 0)
        self.assertIn("look_up", functions(lock["waiters"][0]["stack"]))
        self.assertIn("flush_index", functions(lock["holders"][0]["stack"]))

    def test_separate_waits_are_not_one_long_one(self):
        run = self.sample("turns")
        self.assertLess(run.findings[0]["locks"][0]["longest_ms"],
                        0.9 * run.findings[0]["elapsed_ms"])

    @for_each(*PROBES)
    def test_command_keeps_its_status(self, probe):
        run = self.launch("held", f"--probe={probe}")
        self.expect_names(run.report, "index_lock look_up flush_index")

    def test_report_comes_when_the_command_ends(self):
        run = self.dlwatch("--contention", "sh", "-c", 'sleep 2 | "$0"', program("contended.c"))
        self.expect(run, 7, "contention", names="index_lock contended look_up")

    def test_lock_on_the_heap_is_named(self):
        self.assertIn("guard", self.sample("heap").findings[0]["locks"][0]["name"])

    def test_probes_know_a_reader(self):
        self.expect_names(self.launch("reader").report, "table_lock flush_index")

    def test_running_holder(self):
        holder = self.launch("busy").findings[0]["locks"][0]["holders"][0]
        self.assertEqual((holder["activity"], holder["stack"]), ("running", []))
        self.assertIn("flush_index", functions(holder["taken"]))

    def test_without_privileges(self):
        self.become_nobody()
        target = self.serve(self.copy(program("contended.c")))
        self.expect(self.dlwatch("--contention=1", "-p", target.pid), 0, "contention",
                    names="index_lock flush_index")

    def test_folded_stacks_add_up_and_names_stay_text(self):
        binary = self.copy(program("contended.c")).rename(self.folder / "x;y\n\033z")
        run = self.dlwatch("--folded", "waits", "--contention=1", "-p", self.serve(binary).pid)
        lines = (self.folder / "waits").read_text().splitlines()
        for line in lines:
            self.assertRegex(line, r"^x:y\\n\\x1bz;.*;\[index_lock\] \d+$")
        self.assertIn(";look_up;", lines[0])
        self.assertAlmostEqual(sum(int(line.split()[-1]) for line in lines) / 1000,
                               run.findings[0]["waited_ms"], delta=1)
        self.assertNotIn("\033", run.report)
        self.assertIn(r'"a;\x1b[2J\nb"', run.report)

    def test_never_disturbs(self):
        target = self.until_hung(self.serve(program("light_sleepers.c")))
        before = processes.code(target.pid)
        run = self.start_dlwatch("--contention=1h", "-p", target.pid)
        self.until(lambda: (run.files / "json").exists(), "dlwatch to start", run)
        ticks = target.stdout.count("tick")
        self.until(lambda: target.stdout.count("tick") >= ticks + 2, "timeouts to run out", run)
        self.assertEqual(processes.code(target.pid), before, "the code has changed")
        run.process.send_signal(signal.SIGINT)
        self.expect(run.wait(), 0, "contention")
        self.assertEqual((target.wait().status, target.stdout.split()[-1]), (0, "right"))

    def test_deadlocked_process_gives_0(self):
        target = self.hang(program("deadlock.c"))
        self.expect(self.dlwatch("--contention=300ms", "-p", target.pid), 0, "contention",
                    names="ledger_lock audit_lock")

    def test_no_waits(self):
        run = self.dlwatch("--folded", "waits", "true")
        self.expect(run, 0, "contention")
        self.assertEqual((run.findings[0]["locks"], (self.folder / "waits").read_text()), ([], ""))

    def test_as_a_default_it_leaves_a_single_look_alone(self):
        self.environment["DLWATCH_OPTIONS"] = "--contention"
        self.expect(self.dlwatch("-p", self.hang(program("deadlock.c")).pid), FOUND, "deadlock")

    def test_misuse(self):
        for words in ("--contention=0 true", "--contention=soon true", "--contention= true",
                      "--contention 5s -p 1", "--contention --core core", "--folded --all true",
                      "--folded same --json same true"):
            self.expect_refusal(self.execute(self.binary, *words.split()))


class ForScripts(EndToEnd):
    def test_snapshot_has_time_and_host(self):
        target = self.until_hung(self.serve("sh", "-c", "echo ready; read line"))
        for source in ["-p", target.pid], ["--core", self.dump_core(target.pid)]:
            before = datetime.now(timezone.utc)
            run = self.dlwatch(*source)
            self.expect(run, 0, "snapshot")
            (snapshot,) = run.findings
            self.assertEqual((snapshot["host"], snapshot["threads"][0]["tid"]),
                             (socket.gethostname(), target.pid))
            time = datetime.strptime(snapshot["time"], "%Y-%m-%dT%H:%M:%S.%f%z")
            self.assertTrue(before <= time <= datetime.now(timezone.utc))

    def test_look_at_a_wrapper_shows_its_command(self):
        wrapper = self.serve_under_dlwatch(program("contended.c"))
        run = self.dlwatch("--all", "-p", wrapper.pid)
        self.expect(run, 0, "snapshot", names="index_lock")
        self.assertEqual([each["name"] for each in run.findings[0]["processes"]], ["contended"])
        self.assertNotIn("witness", run.report)
