"""--classes: what is one class, what stays quiet, and how a cycle between classes is reported."""
import json

from building import PROGRAMS, build, case, package_flags, program
from harness import FOUND, EndToEnd, for_each

PREDICTION = "potential-deadlock"
BUILDS = [f"{compiler} {level}" for compiler in ("g++", "clang++") for level in ("-O0", "-O2")]
# Variants of lock_classes.cpp. Call sites alone show the first group, given a site that they share.
BY_SITES = ["plain", "wrapper", "deep_wrapper", "hidden_wrapper", "gated_once", "writer"]
BY_TYPES = {**dict.fromkeys([*BY_SITES, "static_objects", "freed_objects"], "outbox"),
            "base_class": "Account::state", "ring": "outbox door table_mutex",
            "nothing_but_a_lock": "Token::turn"}
QUIET = ["plain_others", "wrapper_others", "deep_wrapper_others", "hidden_wrapper_others",
         "one_class", "gated", "tried", "readers", "helper", "other_derived_class",
         "wrappers_alone"]
# The compiler's options and dlwatch's.
KINDS = {
    **{kind: ([f"-DKIND_{kind.upper()}", *package_flags("glib-2.0")], [])
       for kind in ("gmutex", "grecmutex", "grwlock")},
    "abseil": (["-DKIND_ABSEIL", *package_flags("absl_synchronization")], []),
    "openmp": (["-DKIND_OMP", "-fopenmp"], []),
    "declared": (["-O2"], ["--lock=Lock::lock/Lock::unlock"]),
}


def lock_classes(how="g++ -O0"):
    compiler, level = how.split()
    return program("lock_classes.cpp", level, compiler=compiler)


class Classes(EndToEnd):
    def expect_cycle_of_classes(self, run, names=""):
        self.expect(run, FOUND, PREDICTION)
        self.assertTrue(run.findings[0]["classes"])
        self.expect_names(" ".join(str(lock["name"]) for lock in run.findings[0]["objects"]), names)
        self.assertIn("no single pair of locks was seen in both orders", run.report)

    def expect_quiet(self, run):
        self.expect(run, 0)
        self.assertEqual(run.report, "")

    def stripped(self, binary, option):
        copy = self.folder / f"{binary.parent.name}{option}"
        self.prepare("strip", option, "-o", copy, binary)
        return copy

    def in_turn(self, first, second, *arguments, options=("--classes",)):
        return self.dlwatch(*options, "sh", "-c", 'second=$1; shift; "$0" "$@" && "$second" "$@"',
                            first, second, *arguments)

    @for_each(*BUILDS)
    def test_with_debug_info(self, how):
        for variant, names in BY_TYPES.items():
            run = self.dlwatch("--classes", lock_classes(how), variant)
            self.expect_cycle_of_classes(run, names)
        for variant in QUIET:
            self.expect_quiet(self.dlwatch("--classes", lock_classes(how), variant, "share"))

    @for_each(*BUILDS)
    def test_without_debug_info(self, how):
        for option in "--strip-debug", "--strip-all":
            binary = self.stripped(lock_classes(how), option)
            for variant in BY_SITES:
                self.expect_cycle_of_classes(self.dlwatch("--classes", binary, variant, "share"))
            for variant in QUIET:
                self.expect_quiet(self.dlwatch("--classes", binary, variant, "share"))
            self.expect_quiet(self.dlwatch("--classes", binary, "plain"))

    def test_at_int3(self):
        trap = ["--classes", "--probe=trap"]
        self.expect_cycle_of_classes(self.dlwatch(*trap, lock_classes(), "deep_wrapper"), "outbox")
        binary = self.stripped(lock_classes(), "--strip-all")
        self.expect_cycle_of_classes(self.dlwatch(*trap, binary, "deep_wrapper", "share"))

    @for_each(*KINDS)
    def test_other_types_of_lock(self, kind):
        flags, options = KINDS[kind]
        binary = program("classes_of_kinds.cpp", *flags)
        self.expect_cycle_of_classes(self.dlwatch("--classes", *options, binary, "inversion"),
                                     "Peer::outbox table")
        for each in binary, self.stripped(binary, "--strip-debug"):
            self.expect_quiet(self.dlwatch("--classes", *options, each, "reuse"))

    def test_only_when_asked(self):
        self.expect_quiet(self.dlwatch(lock_classes(), "plain"))

    def test_cycle_of_single_locks_is_reported_once(self):
        for binary in lock_classes(), self.stripped(lock_classes(), "--strip-all"):
            run = self.dlwatch("--classes", binary, "same_locks", "share")
            self.expect(run, FOUND, PREDICTION)
            self.assertFalse(run.findings[0]["classes"])

    def test_deadlock_is_reported_once(self):
        self.expect(self.dlwatch("--classes", program("deadlock.c")), FOUND, "deadlock")

    def test_cycle_that_was_ruled_out_stays_so_in_two_runs(self):
        binary = lock_classes()
        run = self.in_turn(binary, binary, "same_locks_in_turn")
        self.expect(run, 0, names="ruled out")
        self.expect_quiet(self.dlwatch("--classes", "--cycles=concurrent", binary, "gated"))

    @for_each("gcc -O0", "gcc -O2", "clang -O0", "clang -O2")
    def test_two_programs(self, how):
        compiler, level = how.split()
        tests = [program("two_tests.c", level, *flags, compiler=compiler)
                 for flags in (["-DFORWARD"], [])]
        run = self.in_turn(*tests)
        self.expect_cycle_of_classes(run, "peer::outbox_lock table_lock")
        self.expect_names(run.report, "notify_peer unsubscribe")
        self.assertCountEqual([process["command_line"] for process in run.findings[0]["processes"]],
                              map(str, tests))
        self.expect_quiet(self.in_turn(tests[0], tests[0]))
        self.expect_quiet(self.in_turn(*tests, options=()))
        self.expect_cycle_of_classes(
            self.in_turn(*(self.stripped(test, "--strip-debug") for test in tests)), "table_lock")

    def test_two_stripped_programs_with_one_library(self):
        tests = [program("two_tests.c", "-DSHARED", "-s", *flags) for flags in (["-DFORWARD"], [])]
        self.expect_cycle_of_classes(self.in_turn(*tests, f"{tests[0]}.so"))

    def test_unrelated_programs_may_use_the_same_names(self):
        source = (PROGRAMS / "two_tests.c").read_text().replace('"../..', f'"{PROGRAMS}/../..')
        other = build(self.write("other.c", source))
        self.expect_quiet(self.in_turn(program("two_tests.c", "-DFORWARD"), other))

    def test_stacks_outlast_their_programs(self):
        first, second = (program("two_tests.c", *flags) for flags in (["-DFORWARD"], []))
        script = ('"$0"; for i in $(seq 150); do cp "$0" copy$i; ./copy$i; done; "$1"')
        run = self.dlwatch("--classes", "sh", "-c", script, first, second)
        self.expect_cycle_of_classes(run, "peer::outbox_lock")
        self.expect_names(run.report, "notify_peer unsubscribe")

    def test_fingerprint_is_stable(self):
        runs = [self.dlwatch("--classes", lock_classes(how), variant)
                for how in ("g++ -O0", "g++ -O2") for variant in ("plain", "reversed")]
        self.assertEqual(len({run.findings[0]["fingerprint"] for run in runs}), 1)
        other = self.dlwatch("--classes", lock_classes(), "writer")
        self.assertNotEqual(other.findings[0]["fingerprint"], runs[0].findings[0]["fingerprint"])

    def test_baseline(self):
        known = self.dlwatch("--classes", lock_classes(), "plain").files / "json"
        options = ["--classes", "--baseline", known, lock_classes("g++ -O2")]
        run = self.dlwatch(*options, "reversed")
        self.expect(run, 0)
        self.assertIn("0 new, 1 known", run.report)
        self.expect_cycle_of_classes(self.dlwatch(*options, "writer"))

    def test_sarif_and_dot(self):
        run = self.dlwatch("--classes", "--sarif=sarif", "--dot=dot",
                           case("orders/inversion_between_classes.cpp"))
        (result,) = json.loads((self.folder / "sarif").read_text())["runs"][0]["results"]
        self.assertIn(run.findings[0]["fingerprint"], result["partialFingerprints"].values())
        for text in result["message"]["text"], self.prepare("dot", "-Tcanon", "dot").stdout:
            self.expect_names(text, "Peer::outbox_mutex table_mutex")
            self.assertIn("no single pair", text.replace("\\\n", ""))

    def test_suppression(self):
        binary = case("orders/inversion_between_classes.cpp")
        rule = self.dlwatch("--classes", binary).findings[0]["suppression"]
        self.expect_quiet(self.dlwatch("--classes", "--suppressions", self.write("rules", rule),
                                       binary))
        rules = self.write("rules", "deadlock:no_such_function")
        self.expect_cycle_of_classes(self.dlwatch("--classes", "--suppressions", rules, binary))

    def test_suppressed_path_does_not_hide_another(self):
        for hidden, shown in ("unsubscribe", "close"), ("close", "unsubscribe"):
            rules = self.write("rules", f"deadlock:{hidden}")
            run = self.dlwatch("--classes", "--suppressions", rules,
                               "sh", "-c", '"$0" plain; "$0" freed_objects', lock_classes())
            self.expect_cycle_of_classes(run)
            self.expect_names(run.report, shown)


class ClosingLine(EndToEnd):
    def test_prediction_is_not_taken_back(self):
        run = self.dlwatch(program("harmless_then_real.c"))
        self.expect(run, FOUND, PREDICTION)
        self.assertNotIn("ruled out", run.report)

    def test_cycle_of_classes_is_not_taken_back(self):
        run = self.dlwatch("--classes", "sh", "-c", '"$0" same_locks_in_turn; "$0" writer',
                           lock_classes())
        self.expect(run, FOUND, PREDICTION)
        self.assertNotIn("ruled out", run.report)
