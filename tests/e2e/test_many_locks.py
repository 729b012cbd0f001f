"""Programs that take very many sets of locks, or very many locks at once."""
from building import program
from harness import FOUND, EndToEnd, for_each

PROBES = "--probe=trap", "--probe=fast"


class MergedSets(EndToEnd):
    @for_each("gate_left_out", "gate_read", "rare_lock", "new_phase")
    def test_one_odd_transaction_is_reported(self, oddity):
        runs = [self.dlwatch(probe, "--cycles=concurrent", program("lock_stripes.c"), oddity)
                for probe in PROBES]
        for run in runs:
            self.expect(run, FOUND, "potential-deadlock", names="stripes transact invert")
        self.assertEqual(*([each["fingerprint"] for each in run.findings] for run in runs))

    def test_a_gate_of_every_set_still_counts(self):
        run = self.dlwatch("--probe=fast", program("lock_stripes.c"), "usual")
        self.assertEqual((run.status, run.kinds), (0, []))

    @for_each("unguarded", "none")
    def test_new_sets_of_known_pairs_need_no_supervisor(self, cycles):
        warm_up = "100" if cycles == "none" else "500000"
        run = self.dlwatch("--probe=fast", f"--cycles={cycles}", program("lock_stripes.c"),
                           "stop_dlwatch_after", warm_up)
        self.assertEqual((run.status, run.kinds), (0, []))


class DeepStacks(EndToEnd):
    @for_each("1", "7", "99")
    def test_a_gate_counts_until_it_is_unlocked(self, step):
        for probe in PROBES:
            run = self.dlwatch(probe, program("lock_buckets.c"), "100", step, "gate")
            self.expect(run, FOUND, "potential-deadlock", names="left right resize evict")
            run = self.dlwatch(probe, program("lock_buckets.c"), "100", step, "bucket")
            self.assertEqual((run.status, run.kinds), (0, []))

    def test_half_a_million_locks_are_held_unlocked_and_destroyed(self):
        """Anything quadratic runs into the timeout."""
        run = self.dlwatch("--probe=fast", program("lock_buckets.c"), "500000", "1", "gate")
        self.expect(run, FOUND, "potential-deadlock", names="left right resize evict")


class FullHistory(EndToEnd):
    REMARK = "lock history is full"

    @for_each("trap", "fast")
    def test_it_says_so_once_and_still_finds_hangs(self, probe):
        run = self.dlwatch(f"--probe={probe}", "--max-memory=1M", program("lock_pairs.c"), "20000",
                           "hang")
        self.assertEqual((run.status, sorted(run.kinds)),
                         (FOUND, ["deadlock", "potential-deadlock"]))
        self.assertEqual(run.report.count(self.REMARK), 1)
        self.assertIn("read_then_lock", run.report)

    def test_the_next_program_is_watched_in_full(self):
        run = self.dlwatch("--max-memory=2M", "sh", "-c", '"$0" 100000; "$1"',
                           program("lock_pairs.c"), program("heap_inversion.c"))
        self.assertEqual(run.kinds, ["potential-deadlock"] * 2)
        self.assertEqual(run.report.count(self.REMARK), 1)

    def test_a_limit_on_address_space_lowers_the_budget(self):
        if b"__asan_init" in self.binary.read_bytes():
            self.skipTest("AddressSanitizer needs the address space")
        run = self.execute("sh", "-c", 'ulimit -v 200000; exec "$@"', "sh", self.binary,
                           program("lock_pairs.c"), "1000000")
        self.assertEqual((run.status, run.stderr.count(self.REMARK)), (FOUND, 1))

    def test_nothing_is_said_below_the_limit(self):
        self.assertNotIn(self.REMARK, self.dlwatch(program("lock_pairs.c"), "20000").report)

    def test_without_cycles_holders_are_still_known(self):
        run = self.dlwatch("--cycles=none", "--max-memory=1M", program("lock_pairs.c"), "20000",
                           "hang")
        self.expect(run, FOUND, "deadlock", names="table read_then_lock lock_then_write")
        self.assertNotIn(self.REMARK, run.report)
