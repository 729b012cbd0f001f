"""The order of GLib's, Abseil's and OpenMP's locks, and of those that --lock declares."""
import signal

import processes
from building import package_flags, program
from harness import FOUND, EndToEnd, add_test, for_each

GLIB = package_flags("glib-2.0")
ABSEIL = package_flags("absl_synchronization")
STATIC_ABSEIL = ["-Wl,-Bstatic,--start-group", *ABSEIL, "-Wl,--end-group,-Bdynamic"]
# The compiler, its flags, and the name of the type in a report.
KINDS = {
    "gmutex": ("g++", ["-DKIND_GMUTEX", *GLIB], "GMutex"),
    "static_gmutex": ("g++", ["-DKIND_GMUTEX", "-static", *GLIB], "GMutex"),
    "grecmutex": ("g++", ["-DKIND_GRECMUTEX", *GLIB], "GRecMutex"),
    "grwlock": ("g++", ["-DKIND_GRWLOCK", *GLIB], "GRWLock"),
    "abseil": ("g++", ["-DKIND_ABSEIL", *ABSEIL], "absl::Mutex"),
    "static_abseil": ("g++", ["-DKIND_ABSEIL", *STATIC_ABSEIL], "absl::Mutex"),
    "gomp": ("g++", ["-DKIND_OMP", "-fopenmp"], "omp_lock_t"),
    "gomp_nest": ("g++", ["-DKIND_OMP_NEST", "-fopenmp"], "omp_nest_lock_t"),
    "libomp": ("clang++", ["-DKIND_OMP", "-fopenmp"], "omp_lock_t"),
    "libomp_nest": ("clang++", ["-DKIND_OMP_NEST", "-fopenmp"], "omp_nest_lock_t"),
    "own_spin": ("g++", ["-O2"], "mutex"),
    "own_monitor": ("g++", ["-DKIND_MONITOR"], "mutex"),
    "own_wrapper": ("g++", ["-DKIND_WRAPPER", "-O0"], "mutex"),
}
DECLARED = "--lock=Lock::lock/Lock::unlock"
INVERSIONS = ["inversion", "mixed", "heap"]
# A declared lock has neither an init nor a try call that dlwatch knows.
LIBRARY_INVERSIONS = ["stack", "tried_outer"]
LOOKALIKES = ["same_order", "gated", "tried_inner", "failed_try", "heap_reuse", "stack_reuse",
              "thread_stack_reuse", "reinit"]
# The inversions and the lookalikes that only some kinds have, by a part of their names.
EXTRAS = {
    "gmutex": (["wait_on_outer"], ["wait_on_inner", "slice_reuse", "fork_reuse", "handed_over"]),
    "own_spin": ([], ["handed_over", "fork_reuse"]),
    "grwlock": (["reader_and_writer"], ["readers"]),
    "abseil": (["reader_and_writer", "wait_on_outer", "await_outer", "lock_when"],
               ["readers", "wait_on_inner", "await_at_once"]),
}


def scenes(kind):
    compiler, flags, _ = KINDS[kind]
    return program("lock_scenes.cpp", *flags, compiler=compiler)


def options(kind, probe="auto"):
    return [f"--probe={probe}", *([DECLARED] if kind.startswith("own_") else [])]


def extras(kind):
    return EXTRAS.get(kind.removeprefix("static_"), ([], []))


class MoreLocks(EndToEnd):
    def check_inversions(self, kind, probe):
        for scene in INVERSIONS + LIBRARY_INVERSIONS * (not kind.startswith("own_")) + \
                extras(kind)[0]:
            run = self.dlwatch(*options(kind, probe), scenes(kind), scene)
            self.expect(run, FOUND, "potential-deadlock", names=KINDS[kind][2])
            if scene not in ("heap", "stack"):
                self.expect_names(run.report, "rooms")

    def check_lookalikes(self, kind, probe):
        for scene in LOOKALIKES + extras(kind)[1]:
            run = self.dlwatch(*options(kind, probe), scenes(kind), scene)
            self.expect(run, 0)
            self.assertEqual((run.stdout, run.report), ("done\n", ""))

    def watch(self, kind, scene, probe):
        target = self.serve(scenes(kind), scene, "wait")
        samples = [processes.code(target.pid)]
        watcher = self.start_dlwatch("-p", target.pid, "--watch", *options(kind, probe))

        def patched():
            samples.append(processes.code(target.pid))
            return samples[0] != samples[-1] and samples[-5:] == [samples[-1]] * 5 and \
                "t" not in processes.states(target.pid)
        self.until(patched, "the probes", watcher, target)
        target.tell("go")
        self.until_printed(target, "done")
        watcher.process.send_signal(signal.SIGINT)
        watcher.wait()
        self.assertEqual(processes.code(target.pid), samples[0], "the code is not restored")
        self.assertEqual(target.wait().status, 0)
        return watcher

    def check_watch(self, kind, probe):
        self.expect(self.watch(kind, "inversion", probe), FOUND, "potential-deadlock",
                    names="rooms users")

    @for_each("heap_reuse", "handed_over")
    def test_watched_lookalike(self, scene):
        self.assertEqual(self.watch("gmutex", scene, "auto").kinds, [])

    def test_verbose_tells_of_stack_locks(self):
        self.expect_match(self.dlwatch("-v", scenes("gmutex"), "stack_reuse").report,
                          "may be several locks in turn")

    def test_mapping_reuse(self):
        self.expect(self.dlwatch(scenes("gmutex"), "mapping_reuse"), 0)

    @for_each("gmutex", "abseil", "gomp", "libomp", "own_spin", "own_monitor", "own_wrapper")
    def test_deadlock_shows_where_locks_were_taken(self, kind):
        run = self.dlwatch(*options(kind), scenes(kind), "deadlock")
        self.expect(run, FOUND, "deadlock", names=f"rooms users {KINDS[kind][2]}")
        self.assertNotIn("dry run", run.report)

    @for_each("usleep(200)", "sched_yield()")
    def test_deadlock_on_own_lock_that_backs_off(self, call):
        binary = program("lock_scenes.cpp", "-O2", f"-DBACK_OFF={call}")
        run = self.dlwatch(DECLARED, binary, "deadlock")
        self.expect(run, FOUND, "deadlock", names="rooms users")

    @for_each("gcc", "clang")
    def test_critical_sections(self, compiler):
        for probe in ("auto", "trap"):
            run = self.dlwatch(f"--probe={probe}",
                               program("critical_sections.c", "-fopenmp", compiler=compiler))
            self.expect(run, FOUND, "potential-deadlock", names="critical(table) add_row drop_row")


for each_kind in KINDS:
    for each_probe in ("auto", "trap"):
        for check in (MoreLocks.check_inversions, MoreLocks.check_lookalikes,
                      MoreLocks.check_watch):
            add_test(MoreLocks, f"test_{check.__name__[6:]}_{each_kind}_{each_probe}", check,
                     each_kind, each_probe)
