"""Reports and fingerprints look through the program's own lock wrappers, however it is built."""
import json

from building import case, line_of, program
from harness import FOUND, EndToEnd, for_each

NOT_INLINED = "-DINLINING=__attribute__((noinline))"


def with_shared_wrappers(*flags):
    library = f"{program('wrapped.cpp', *flags)}.so"
    return program("wrapped.cpp", *flags, "-DLINKED", library)


BUILDS = {
    "gcc_O0": lambda: program("wrapped.cpp", "-O0"),
    "gcc_O2": lambda: program("wrapped.cpp", "-O2"),
    "gcc_O2_not_inlined": lambda: program("wrapped.cpp", "-O2", NOT_INLINED),
    "clang_O0": lambda: program("wrapped.cpp", "-O0", compiler="clang++"),
    "clang_O2": lambda: program("wrapped.cpp", "-O2", compiler="clang++"),
    "shared_library": lambda: with_shared_wrappers("-O0"),
}
ASKERS = [{"debit", "audit"}, {"lock_tables"}, {"transfer"}]


class Wrappers(EndToEnd):
    def predict(self, binary, *options, first="forward"):
        return self.dlwatch("--cycles=all", *options, binary, first)

    def expect_place(self, run, index, askers):
        """Every format must give the line on which one of these functions asks."""
        line = run.findings[index]["location"]["line"]
        (asker,) = (name for name in askers if line_of("wrapped.cpp", f"{name} asks") == line)
        self.expect_match(run.report, rf"SUMMARY: dlwatch: \S+ wrapped\.cpp:{line} ")
        self.expect_match(run.report, rf"{line} \| .* // {asker} asks")
        result = json.loads((self.folder / "sarif").read_text())["runs"][0]["results"][index]
        self.assertEqual(result["locations"][0]["physicalLocation"]["region"]["startLine"], line)

    @for_each(*BUILDS)
    def test_inversions(self, build):
        run = self.predict(BUILDS[build](), "--sarif=sarif")
        self.expect(run, FOUND, *["potential-deadlock"] * len(ASKERS))
        for index, askers in enumerate(ASKERS):
            self.expect_place(run, index, askers)
            rules = self.write("rules", run.findings[index]["suppression"])
            rest = self.predict(BUILDS[build](), "--suppressions", rules).findings
            self.assertEqual([each["fingerprint"] for each in rest],
                             [each["fingerprint"] for each in run.findings
                              if each["location"] != run.findings[index]["location"]])

    @for_each(*BUILDS)
    def test_waits(self, build):
        for waiter in "await_reply", "next_job":
            run = self.dlwatch("--sarif=sarif", BUILDS[build](), waiter)
            self.expect(run, FOUND, "deadlock")
            self.expect_place(run, 0, {waiter})

    def test_one_fingerprint_for_each_inversion(self):
        seen = {tuple(each["fingerprint"] for each in self.predict(build(), first=first).findings)
                for build in BUILDS.values() for first in ("forward", "backward")}
        self.assertEqual([len(set(prints)) for prints in seen], [len(ASKERS)])

    def test_without_debug_info(self):
        run = self.predict(program("wrapped.cpp", "-O0", "-g0"))
        self.assertEqual(len(run.findings), len(ASKERS))
        for finding, askers in zip(run.findings, ASKERS):
            self.expect_match(finding["location"]["function"], "|".join(askers))
            self.expect_match(finding["suppression"], "|".join(askers))

    def test_a_stripped_program_is_offered_no_rule(self):
        run = self.dlwatch(case("orders/plain_inversion.c", "-s"))
        self.expect(run, FOUND, "potential-deadlock")
        self.assertIsNone(run.findings[0]["suppression"])
