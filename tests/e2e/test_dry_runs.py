"""Owners that are found by dry runs: never a wrong one, and no effect on anything else."""
import random
import sys

from building import package_flags, program
from harness import FOUND, EndToEnd, for_each, repeats
from holder_programs import GLIB, RUST, awaited_lock, holders, random_scenario, source

RUST_BUILDS = {
    "debug": ["-g"],
    "optimised": ["-O"],
    "stripped": ["-O", "-Cstrip=symbols"],
    "lto_abort": ["-O", "-Clto", "-Cpanic=abort"],
}
GLIB_BUILDS = {"debug": ["-g"], "stripped": ["-O2", "-s"]}
LEAST_SHARE_FOUND = 0.75


class DryRuns(EndToEnd):
    def named_owners(self, run):
        """For each waiter by its index, the indices of the threads that are said to hold it up."""
        owners = {}
        for finding in run.findings:
            names = [thread["name"] for thread in finding["threads"]]
            for name, thread in zip(names, finding["threads"]):
                if thread.get("blockers_hold"):
                    owners[int(name[1:])] = {int(names[each][1:]) for each in thread["blockers"]}
        return owners

    def check_scenarios(self, binary, scenarios, build):
        found = waits = 0
        for number, scripts in enumerate(scenarios):
            target = self.hang(binary, number, moving=1)
            owners = self.named_owners(self.dlwatch("--all", "-p", target.pid))
            target.process.kill()
            for index in range(len(scripts)):
                lock = awaited_lock(scripts, index)
                truth = set(holders(scripts, lock)) if lock else set()
                self.assertLessEqual(owners.get(index, set()), truth,
                                     f"thread {index} of scenario {number}: {scripts}")
                waits += bool(lock)
                found += index in owners
        print(f"{build}: found an owner for {found} of {waits} waits", file=sys.stderr)
        self.assertGreaterEqual(found, LEAST_SHARE_FOUND * waits)

    def scenarios(self, build):
        chance = random.Random(build)
        return [random_scenario(chance) for _ in range(repeats(8, 40))]

    @for_each(*RUST_BUILDS)
    def test_random_rust(self, build):
        scenarios = self.scenarios(build)
        self.write("holders.rs", source(RUST, scenarios))
        self.prepare("rustc", *RUST_BUILDS[build], "holders.rs")
        self.check_scenarios(self.folder / "holders", scenarios, f"Rust, {build}")

    @for_each(*GLIB_BUILDS)
    def test_random_glib(self, build):
        scenarios = self.scenarios(build)
        self.prepare("gcc", *GLIB_BUILDS[build], self.write("holders.c", source(GLIB, scenarios)),
                     "-o", "holders", *package_flags("glib-2.0"))
        self.check_scenarios(self.folder / "holders", scenarios, f"GLib, {build}")

    @for_each("process", "core")
    def test_code_that_would_do_harm_in_a(self, subject):
        """The reader's owner can be found only by running all that it does before it unlocks."""
        kept, mapped = self.write("kept", "kept"), self.write("mapped", "mapped")
        target = self.hang(program("harmful_reader.c"), moving=1)
        where = ["--core", self.dump_core(target.pid)] if subject == "core" else ["-p", target.pid]
        self.expect(self.dlwatch(*where), FOUND, "deadlock", names="dry do_harm")
        self.assertEqual((kept.read_text(), mapped.read_text(), target.status, target.stdout),
                         ("kept", "mapped", None, ""))
        self.assertFalse((self.folder / "made").exists())

    @for_each("spin", "devour", "vsyscall", "compatibility_call")
    def test_run_is_cut_short_by(self, mischief):
        kept = self.write("kept", "kept")
        self.write("mapped", "mapped")
        target = self.hang(program("harmful_reader.c"), mischief, moving=1)
        for where in ["-p", target.pid], ["--core", self.dump_core(target.pid)]:
            run = self.dlwatch(*where)
            self.assertEqual(run.status, 0)
            self.assertNotIn("dry run", run.report)
        self.assertEqual((kept.read_text(), target.status), ("kept", None))

    def busy_service(self, runtime):
        if runtime == "rust":
            return [program("busy_locks.rs", "-O")]
        return [program("busy_locks.cpp", *package_flags("glib-2.0", "absl_synchronization")),
                runtime]

    @for_each("rust", "glib", "abseil")
    def test_looks_do_not_disturb_busy(self, runtime):
        target = self.serve(*self.busy_service(runtime))
        for _ in range(repeats(25, 200)):
            self.expect(self.dlwatch("-p", target.pid), 0, "snapshot")
        self.assertEqual((target.wait().status, target.stdout), (0, "ready\nright\n"))

    def check_cycle(self, command, names):
        """A launch, a look and a core all give the same two threads, each holding up the other."""
        target = self.hang(*command, moving=1)
        for run in (self.dlwatch(*command), self.dlwatch("-p", target.pid),
                    self.dlwatch("--core", self.dump_core(target.pid))):
            self.expect(run, FOUND, "deadlock", names=names)
            causes = [each for each in run.findings[0]["threads"] if each["role"] == "cause"]
            self.assertEqual([each["blockers"] for each in causes], [[1], [0]])

    @for_each("gmutex", "abseil_guard", "abseil_calls", "openmp", "shared_mutex")
    def test_cycle_of(self, kind):
        flags = package_flags("glib-2.0", "absl_synchronization")
        self.check_cycle([program("ownerless_cycle.cpp", "-O2", "-g0", "-fopenmp", *flags), kind],
                         "nest")

    @for_each("mutex", "reread")
    def test_rust_cycle_of(self, kind):
        self.check_cycle([program("ownerless_cycle.rs", "-O"), kind],
                         "nest" if kind == "mutex" else "nest_reads TABLE")

    @for_each("retake", "idle_pool")
    def test_healthy_rust(self, kind):
        stall = ["--stall=500ms"] if kind == "idle_pool" else []
        self.expect(self.dlwatch(*stall, program("ownerless_cycle.rs", "-O"), kind), 0)
