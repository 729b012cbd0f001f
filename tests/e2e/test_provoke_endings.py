"""--provoke, when the thread that it holds goes away."""
from building import program
from harness import FOUND, EndToEnd, for_each


class HeldThread(EndToEnd):
    @for_each("exec_in_other", "exec_in_main", "exit", "release")
    def test_goes_away(self, how):
        # Freed memory is overwritten, so that any use of it fails.
        self.environment["GLIBC_TUNABLES"] = "glibc.malloc.perturb=165:glibc.malloc.tcache_count=0"
        for probe in "auto", "trap":
            (self.folder / "ran").unlink(missing_ok=True)
            run = self.dlwatch("--provoke", f"--probe={probe}", program("leaves_while_held.c"), how)
            self.expect(run, FOUND, "potential-deadlock")
            self.assertIn("leaving", run.stdout)
            self.expect_nothing_left()
