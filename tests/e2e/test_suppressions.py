"""Suppression files in ThreadSanitizer's format."""
import re

from building import case, program
from harness import FOUND, EndToEnd, for_each

HIDING = {
    "function": "deadlock:left_first\n",
    "other_edge": "deadlock:^right_first$\n",
    "lock_function": "deadlock:^pthread_mutex_lock$\n",
    "wildcard": "deadlock:l*t_fir\n",
    "source_path": "deadlock:orders/plain_inversion.c\n",
    "module": "deadlock:/plain_inversion$\n",
    "untidy": "\ufeff# saved elsewhere\r\n\r\n  \t\r\n  deadlock:left_first  \r\n",
    "bom_on_the_rule": "\ufeffdeadlock:left_first",
    "among_other_types": "mutex:a\nrace:b\nrace_top:c\nthread:d\nsignal:e\ncalled_from_lib:f\n"
                         "deadlock:left_first\n",
}
NOT_HIDING = {
    "other_function": "deadlock:elsewhere\n",
    "other_lock_function": "deadlock:pthread_rwlock_\n",
    "other_type": "race:left_first\n",
    "other_case": "deadlock:LEFT_FIRST\n",
    "anchored": "deadlock:^eft_first\n",
    "question_mark": "deadlock:left?first\n",
    "comment": "#deadlock:left_first\n",
    "empty_file": "",
}
BROKEN = {"unknown_type": "dedlock:x", "empty_pattern": "deadlock:", "no_colon": "deadlock"}


class Suppressions(EndToEnd):
    def with_rules(self, rules, *arguments):
        return self.dlwatch("--suppressions", self.write("rules", rules), *arguments)

    @for_each(*HIDING)
    def test_hides(self, name):
        run = self.with_rules(HIDING[name], case("orders/plain_inversion.c"))
        self.expect(run, 0)
        self.assertEqual(run.report, "")

    @for_each(*NOT_HIDING)
    def test_does_not_hide(self, name):
        run = self.with_rules(NOT_HIDING[name], case("orders/plain_inversion.c"))
        self.expect(run, FOUND, "potential-deadlock")

    @for_each(*BROKEN)
    def test_refused(self, name):
        self.write("rules", f"# comment\n\n{BROKEN[name]}\n")
        run = self.execute(self.binary, "--suppressions=rules", "echo", "started")
        self.expect_refusal(run, names="rules 3")

    def test_suggested_line_works(self):
        inversion = case("orders/plain_inversion.c")
        suggested = re.search(r"\bdeadlock:\S+", self.dlwatch(inversion).report)
        self.assertTrue(suggested, "the report suggests no suppression")
        self.expect(self.with_rules(suggested[0], inversion), 0)

    def test_verbose_lists_those_used(self):
        run = self.with_rules("deadlock:left_first\n", "-v", case("orders/plain_inversion.c"))
        self.expect(run, 0, names="deadlock:left_first")

    def test_suppressed_finding_does_not_halt(self):
        run = self.with_rules("deadlock:left_first\n", "--halt-on-error", "sh", "-c",
                              '"$0"; exit 5', case("orders/plain_inversion.c"))
        self.expect(run, 5)

    def test_proven_deadlock_is_never_hidden(self):
        self.expect(self.with_rules("deadlock:*\n", program("deadlock.c")), FOUND, "deadlock")

    def test_race(self):
        arguments = "--race=total", case("races/different_locks.c")
        self.expect(self.with_rules("race:set_high\n", *arguments), 0)
        self.expect(self.with_rules("deadlock:set_high\n", *arguments), FOUND, "data-race")
