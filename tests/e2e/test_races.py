"""--race beyond the verdicts of tests/cases/races."""
from building import CASES, case, compile_or_explain, program
from harness import FOUND, EndToEnd, for_each

REFUSALS = {
    "unknown": (["no_such_variable"], "no_such_variable"),
    "unknown_member": (["one.field"], "one"),
    "index_out_of_range": (["wide[4096]"], "wide"),
    "malformed": (["wide[["], "wide"),
    "ambiguous": (["calls"], "count_reads count_writes"),
    "thread_local": (["per_thread"], "per_thread"),
    "too_wide": (["wide"], "wide"),
    "too_many": (["one", "two", "three", "four", "five"], ""),
}


class Races(EndToEnd):
    @for_each(*REFUSALS)
    def test_refused(self, name):
        variables, names = REFUSALS[name]
        options = [f"--race={variable}" for variable in variables]
        self.expect_refusal(self.execute(self.binary, *options, program("variables.c")),
                            names=names)

    def test_four_variables_fit(self):
        options = [f"--race={variable}" for variable in ("one", "two", "three", "four")]
        self.expect_native_behaviour([program("variables.c")], *options)

    def test_variable_in_a_library(self):
        binary = program("variables.c", "-DLINKED", f"{program('variables.c')}.so")
        self.expect(self.dlwatch("--race=library_total", binary), FOUND, "data-race",
                    names="library_total count_in_library")

    def test_unknown_byte_is_no_race_and_is_mentioned(self):
        run = self.dlwatch("--race=flags", program("unknown_byte.c"))
        self.expect(run, 0, names="flags missed")

    def test_unknown_byte_races_with_the_whole_word(self):
        run = self.dlwatch("--race=flags", program("unknown_byte.c"), "whole")
        self.expect(run, FOUND, "data-race", names="load_byte write_whole")

    def test_no_check_unless_asked(self):
        self.expect(self.dlwatch(case("races/different_locks.c")), 0)

    def test_halt_on_error(self):
        run = self.dlwatch("--halt-on-error", "--race=stats.count", "--race=slots[3]",
                           case("races/member_and_element.c"))
        self.expect(run, FOUND, "data-race")

    def test_without_privileges(self):
        self.become_nobody()
        run = self.dlwatch("--race=total", self.copy(case("races/different_locks.c")))
        self.expect(run, FOUND, "data-race")

    def test_party_without_its_wait_deadlocks_the_barrier(self):
        wait = "    pthread_barrier_wait(&all_added);\n"
        before, _, after = (CASES / "races/write_after_barrier.c").read_text().rpartition(wait)
        source = self.write("no_wait.c", before + after.replace("    reset_total();\n", ""))
        compile_or_explain(["gcc", "-g", "-pthread", str(source), "-o", f"{self.folder}/no_wait"])
        run = self.dlwatch("--race=total", "./no_wait")
        self.expect(run, FOUND, "deadlock", names="all_added add_share")
        self.expect_match(run.report, r"\b3 of 4\b")
