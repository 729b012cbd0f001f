"""JVMs and Go programs: service threads, Java's waits, the command for a dump, and SIGQUIT."""
import os
import re
import shlex
import shutil
import subprocess
import time
from pathlib import Path

from building import program
from harness import FOUND, PATIENCE, PROBES, TIMED_OUT, EndToEnd, for_each

# Small, so that its core is.
SMALL_JVM = ["-Xmx32m", "-XX:CompressedClassSpaceSize=8m", "-XX:ReservedCodeCacheSize=8m",
             "-XX:-UsePerfData"]
MONITOR_WAITS = {"measurement-recorder": {"kind": "monitor", "class": "Waits$Journal"},
                 "measurement-flusher-\u03a9": {"kind": "monitor", "class": "Waits$Meter"}}
JAVA_DEADLOCK = "Found one Java-level deadlock"
HUNG_TEST = """package hung
import ("os"; "testing"; "time")
func TestHangs(*testing.T) {
    os.Create("ready")
    time.Sleep(time.Hour)
}
"""
GO_BUILDS = {"plain": [], "stripped": ["-ldflags=-s -w"],
             "stripped_pie": ["-buildmode=pie", "-ldflags=-s -w -linkmode=external"]}


def runtime_of(run):
    (runtime,) = (each["runtime"] for each in run.findings[0]["processes"] if each["runtime"])
    return runtime


def suspects(run):
    return [thread for thread in run.findings[0]["threads"] if thread["role"] != "bystander"]


def own_threads(run):
    return [thread for thread in run.findings[0]["threads"] if not thread["service"]]


class Managed(EndToEnd):
    def time_out(self, *arguments, **options):
        """Time a command out well after it is ready, however slow the machine."""
        limit, marker = 2, self.folder / "ready"
        while True:
            marker.unlink(missing_ok=True)
            started = time.monotonic()
            run = self.start_dlwatch("--timeout", limit, *arguments, **options)
            self.until(lambda: "ready" in run.stdout or marker.exists() or run.status is not None,
                       "'ready', as a line or a file")
            in_time = time.monotonic() - started < limit / 2
            run.process.wait(PATIENCE)
            if in_time or 3 * limit > PATIENCE:
                return run
            limit *= 3

    def look_until(self, target, condition):
        """Return the first look that finds the process settled."""
        def is_settled():
            run = self.dlwatch("-p", target.pid)
            self.expect(run, 0, "snapshot")
            return condition(run)
        self.until(is_settled, "the threads to settle", target)
        return self.runs[-1]

    def run_dump_command(self, run):
        command = runtime_of(run)["dump_command"]
        self.assertIn(f"\n  {command}\n", run.report)
        return self.prepare("bash", "-c", command)

    def expect_no_blame(self, run):
        self.assertEqual((suspects(run), run.findings[0]["location"]), ([], None))


class Java(Managed):
    def setUp(self):
        super().setUp()
        if not shutil.which("javac"):
            self.skipTest("needs javac")
        self.home = Path(shutil.which("javac")).resolve().parents[1]
        self.environment["MALLOC_ARENA_MAX"] = "1"

    def java(self, *arguments, options=(), home=None):
        return [(home or self.home) / "bin/java", *SMALL_JVM, *options,
                "-cp", program("Waits.java").parent, "Waits", *arguments]

    def copy_jdk(self, name, *tools):
        """The JVM and the tools are copies, and the rest are links."""
        home = self.folder / name
        shutil.copytree(self.home, home, copy_function=os.symlink)
        for part in "lib/libjli.so", "lib/server/libjvm.so":
            (home / part).unlink()
            self.prepare("strip", "-o", home / part, self.home / part)
        for part in (home / "bin").iterdir():
            part.unlink()
        for tool in "java", *tools:
            shutil.copy(self.home / "bin" / tool, home / "bin")
        return home

    def expect_monitor_waiters(self, run):
        first = run.findings[0]["threads"][:2]
        self.assertEqual({each["name"]: each["java_wait"] for each in first}, MONITOR_WAITS)
        self.assertEqual(suspects(run), first)
        self.assertIsNone(run.findings[0]["location"])
        for name in MONITOR_WAITS:
            self.assertIn(name, run.report.split("\n\n")[0])
        self.expect_match(run.report, r"\n\d+ service threads of the JVM are not shown")
        self.assertIn("dlwatch does not check Java monitors", " ".join(run.report.split()))
        self.assertNotIn("libjvm.so", run.report)

    @for_each(*PROBES)
    def test_timeout_names_waiters_and_gets_the_dump(self, probe):
        run = self.time_out(f"--probe={probe}", *self.java("monitors"))
        self.expect(run, TIMED_OUT, "timeout")
        self.expect_monitor_waiters(run)
        self.assertTrue(runtime_of(run)["dump_requested"])
        self.assertIn("Found 1 deadlock", run.stdout)
        self.expect_nothing_left()

    def test_dump_passes_through_a_pipeline(self):
        run = self.time_out("sh", "-c", '"$@" | cat; echo next', "sh", *self.java("monitors"))
        self.expect(run, TIMED_OUT, "timeout")
        self.assertIn("Found 1 deadlock", run.stdout)
        self.assertNotIn("next", run.stdout.splitlines())

    def test_no_signal_for_a_jvm_that_would_die_of_it(self):
        run = self.time_out("sh", "-c", '"$@"; echo next', "sh",
                            *self.java("monitors", options=["-Xrs"]))
        self.expect(run, TIMED_OUT, "timeout")
        self.assertEqual((runtime_of(run)["dump_requested"], run.stdout), (False, "ready\n"))

    @for_each("+UseG1GC", "+UseSerialGC", "+UseZGC", "-UseCompressedOops")
    def test_look(self, option):
        target = self.serve(*self.java("monitors", options=[f"-XX:{option}"]))
        self.expect_monitor_waiters(self.look_until(target, lambda run: len(own_threads(run)) == 2))

    def test_no_signal_when_attached(self):
        target = self.serve(*self.java("monitors"))
        run = self.dlwatch("-p", target.pid, "--watch", "--timeout", 0.2)
        self.expect(run, TIMED_OUT, "timeout")
        self.assertFalse(runtime_of(run)["dump_requested"])
        # Its dispatcher would have served a signal before this request.
        self.assertIn(JAVA_DEADLOCK, self.run_dump_command(run).stdout)
        self.assertEqual((target.status, target.stdout), (None, "ready\n"))

    @for_each("with space's $HOME", "with\x1bescape's")
    def test_stripped_jdk_in_a_folder(self, name):
        home = self.copy_jdk(name, "jcmd")
        target = self.serve(*self.java("monitors", home=home))
        run = self.look_until(target, lambda run: len(own_threads(run)) == 2)
        self.expect_monitor_waiters(run)
        self.assertNotIn("\x1b", run.report)
        self.assertIn(str(self.folder), runtime_of(run)["dump_command"])
        self.assertIn(JAVA_DEADLOCK, self.run_dump_command(run).stdout)

    def test_runtime_without_jcmd(self):
        target = self.serve(*self.java("monitors", home=self.copy_jdk("jre")))
        run = self.dlwatch("-p", target.pid)
        self.assertEqual(runtime_of(run)["dump_command"], f"kill -QUIT {target.pid}")
        self.run_dump_command(run)
        self.until(lambda: JAVA_DEADLOCK in target.stdout, "the dump", target)

    def test_container(self):
        unshare = ["unshare", "--mount", "--pid", "--fork", "--mount-proc"]
        if self.execute(*unshare, "true").status:
            self.skipTest("needs namespaces")
        inside = self.folder / "jdk"
        inside.mkdir()
        script = f'mount --bind {shlex.quote(str(self.copy_jdk("image", "jcmd")))} jdk && exec "$@"'
        target = self.serve(*unshare, "sh", "-c", script, "sh", *self.java("monitors", home=inside))
        run = self.dlwatch("-p", target.pid)
        self.assertEqual({each["name"] for each in suspects(run) if each["java_wait"]},
                         set(MONITOR_WAITS))
        self.expect_match(runtime_of(run)["dump_command"], r"^nsenter .*/jdk/bin/jcmd 1 ")
        self.assertIn(JAVA_DEADLOCK, self.run_dump_command(run).stdout)

    def test_core(self):
        target = self.serve(*self.java("monitors"))
        self.look_until(target, lambda run: len(own_threads(run)) == 2)
        core = self.dump_core(target.pid)
        run = self.dlwatch("--core", core.name)
        self.expect(run, 0, "snapshot")
        self.expect_monitor_waiters(run)
        self.assertEqual(shlex.split(runtime_of(run)["dump_command"]),
                         [f"{self.home}/bin/jhsdb", "jstack", "--locks",
                          "--exe", f"{self.home}/bin/java", "--core", str(core)])

    def test_sarif_and_dot(self):
        run = self.time_out("--sarif", "sarif", "--dot", "dot", *self.java("monitors"))
        self.expect(run, TIMED_OUT, "timeout")
        self.assertNotIn("libjvm.so", (self.folder / "sarif").read_text())
        self.assertIn("->", (self.folder / "dot").read_text())

    def test_concurrent_locks(self):
        target = self.serve(*self.java("locks"))
        run = self.look_until(target, lambda run: len(own_threads(run)) == 2)
        self.assertEqual({each["name"]: each["java_wait"]["kind"] for each in suspects(run)},
                         {"reader": "lock", "writer": "lock"})
        self.expect_match(run.report, r'"reader" \(\d+\) waits for ReentrantReadWriteLock')
        self.expect_match(run.report, r'"writer" \(\d+\) waits for ReentrantLock')

    def test_idle_jvm_is_not_blamed(self):
        run = self.time_out("--stall", 0.3, *self.java("idle"), stdin=subprocess.PIPE)
        self.expect(run, TIMED_OUT, "timeout")
        self.expect_no_blame(run)
        waits = {each["name"]: (each["java_wait"] or {}).get("kind") for each in own_threads(run)}
        self.assertEqual((waits.pop("main"), waits.pop("timer")), (None, "notify"))
        self.assertEqual(sorted(waits.values()), ["park", "park", "park", "sleep"])

    def test_all_shows_service_threads(self):
        run = self.dlwatch("--all", "-p", self.serve(*self.java("monitors")).pid)
        self.expect_names(run.report, "Finalizer libjvm.so measurement-recorder jcmd")

    def test_deadlock_in_jni_is_proven(self):
        library = program("waits_jni.c", "-shared", "-fPIC")
        run = self.dlwatch(*self.java("jni", library))
        self.expect(run, FOUND, "deadlock", names="cache_lock index_lock")
        self.assertEqual({each["name"] for each in suspects(run)}, {"main", "native-locker"})
        self.assertEqual(run.findings[0]["location"]["function"], "Java_Waits_lockBoth")


class Go(Managed):
    def expect_only_services(self, run):
        self.expect_no_blame(run)
        self.assertEqual(own_threads(run), [])
        self.expect_match(run.report, r"\n\d+ service threads of the Go runtime are not shown")
        self.assertIn("dlwatch does not check goroutines", " ".join(run.report.split()))
        self.assertNotIn("runtime.", run.report)

    @for_each(*PROBES)
    def test_timeout_gets_the_dump(self, probe):
        run = self.time_out(f"--probe={probe}", "--stall", 0.3, program("waits.go"), "reread")
        self.expect(run, TIMED_OUT, "timeout")
        self.expect_only_services(run)
        self.assertTrue(runtime_of(run)["dump_requested"])
        self.expect_match(run.stderr, r"(?s)SIGQUIT.*main\.reread")
        self.expect_nothing_left()

    @for_each("auto", "none")
    def test_script_does_not_go_on_after_the_dump(self, probe):
        run = self.time_out(f"--probe={probe}", "sh", "-c", '"$0" reread 2>&1 | cat; echo next',
                            program("waits.go"))
        self.expect(run, TIMED_OUT, "timeout")
        self.assertIn("main.reread", run.stdout)
        self.assertNotIn("next", run.stdout.splitlines())
        self.expect_nothing_left()

    def test_go_test_prints_the_dump_of_its_test(self):
        self.write("go.mod", "module hung\n")
        self.write("hung_test.go", HUNG_TEST)
        self.environment["GOTMPDIR"] = str(self.folder)
        self.prepare("go", "test", "-run", "Nothing", "./...")
        run = self.time_out("go", "test", "./...")
        self.expect(run, TIMED_OUT, "timeout")
        self.assertIn("hung.TestHangs", run.stdout)

    def test_ticker_is_not_blamed(self):
        run = self.time_out("--stall", 0.3, program("waits.go"), "ticker")
        self.expect(run, TIMED_OUT, "timeout", names="goroutines")
        self.expect_no_blame(run)
        self.assertNotIn("runtime.clone", run.report)

    def test_wait_for_the_dump_is_bounded(self):
        run = self.time_out(program("waits.go"), "deaf")
        self.expect(run, TIMED_OUT, "timeout")
        self.assertIn("did not finish its dump", run.report)
        self.expect_nothing_left()

    def test_no_signal_when_attached(self):
        target = self.serve(program("waits.go"), "reread")
        run = self.dlwatch("-p", target.pid, "--watch", "--timeout", 0.2)
        self.expect(run, TIMED_OUT, "timeout")
        self.assertEqual((target.status, target.stderr), (None, ""))
        self.assertTrue(runtime_of(run)["dump_ends_program"])
        self.assertIn("ends the program", " ".join(run.report.split()))
        self.run_dump_command(run)
        self.assertIn("main.reread", target.wait().stderr)

    @for_each(*GO_BUILDS)
    def test_stacks_end_where_they_began(self, build):
        target = self.serve(program("waits.go", *GO_BUILDS[build]), "pipe")
        run = self.look_until(target,
                              lambda run: suspects(run) and own_threads(run) == suspects(run))
        self.assertEqual(run.findings[0]["location"]["function"], "main.readOwnPipe")
        for thread in run.findings[0]["threads"]:
            stack = " ".join(frame["function"] or "?" for frame in thread["stack"])
            starts = re.findall(r"runtime\.(?:mstart|mcall|goexit|clone|systemstack)\b", stack)
            self.assertEqual(starts, stack.split()[-1:])

    def test_core(self):
        binary = program("waits.go", *GO_BUILDS["stripped"])
        target = self.serve(binary, "reread")
        self.look_until(target, lambda run: not own_threads(run))
        core = self.dump_core(target.pid)
        run = self.dlwatch("--core", core)
        self.expect_only_services(run)
        self.assertEqual(shlex.split(runtime_of(run)["dump_command"]),
                         ["dlv", "core", str(binary), str(core)])

    def test_deadlock_in_cgo_is_proven(self):
        run = self.dlwatch(program("cgo_abba.go"))
        self.expect(run, FOUND, "deadlock", names="cache_lock index_lock")
        self.assertEqual(run.findings[0]["location"]["function"], "lock_both")
        self.assertNotIn("SIGQUIT", run.stderr)
