"""What only aarch64 can get wrong. These run in the guest alone."""
from pathlib import Path

from building import ROOT, build, case, program
from harness import FOUND, EndToEnd, for_each

LEAF_WAITS = Path(__file__).parent / "programs" / "leaf_waits.c"
BUILDS = {
    "signed": ["-mbranch-protection=pac-ret+leaf+b-key"],
    "no_frame_pointer": ["-O2", "-fomit-frame-pointer"],
    "unoptimised": ["-O0"],
}


def marked_line(function):
    lines = LEAF_WAITS.read_text().splitlines()
    number = next(n for n, line in enumerate(lines, 1) if f"sleeps in {function}" in line)
    return f"{function} {LEAF_WAITS.name}:{number}"


class Aarch64(EndToEnd):
    def test_instructions(self):
        self.prepare(ROOT / "code_test")

    def test_race_is_refused(self):
        self.expect_refusal(self.dlwatch("--race", "total", "true"), names="--race aarch64")

    @for_each(*BUILDS)
    def test_callers_of_leaves(self, how):
        target = self.hang(build(LEAF_WAITS, *BUILDS[how]))
        run = self.dlwatch("--all", "-p", target.pid)
        self.expect(run, 0, "snapshot",
                    names=f"{marked_line('await_events')} serve {marked_line('lock_file')}")
        self.assertEqual((target.status, target.stdout), (None, ""))

    @for_each(*BUILDS)
    def test_recorded_stacks(self, how):
        inversion = case("orders/plain_inversion.c", *BUILDS[how])
        deadlock = program("deadlock.c", *BUILDS[how])
        for probe in "auto", "trap":
            run = self.dlwatch(f"--probe={probe}", inversion)
            self.expect(run, FOUND, "potential-deadlock", names="left_lock right_lock")
            self.assertNotRegex(run.report, r"\+0x")
            self.expect(self.dlwatch(f"--probe={probe}", deadlock), FOUND, "deadlock",
                        names="ledger_lock main")
