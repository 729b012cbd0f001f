"""What the JSON fields of a finding say about programs whose facts are known."""
from building import TESTS, build, case, line_of, program
from harness import FOUND, TIMED_OUT, EndToEnd, for_each


def with_role(finding, role):
    return [thread for thread in finding["threads"] if thread["role"] == role]


def inside(finding, function):
    return [thread for thread in finding["threads"] if function in functions(thread["stack"])]


def functions(stack):
    return [frame["function"] for frame in stack]


def own_line(stack):
    return next((frame["line"] for frame in stack if not frame["library"]), None)


def awaited(finding, thread):
    return finding["objects"][thread["object"]]


def blockers(finding, thread):
    return [finding["threads"][index] for index in thread["blockers"]]


class Findings(EndToEnd):
    def only(self, run, kind):
        self.expect(run, TIMED_OUT if kind == "timeout" else FOUND, kind)
        return run.findings[0]

    def check_pair(self, finding, has_names=True):
        # A core keeps no thread names, so the sides are told by their code.
        names = {"post_entry": "poster", "audit_entries": "auditor"}
        sides = {name: thread for thread in with_role(finding, "cause")
                 for frame in thread["stack"] if (name := names.get(frame["function"]))}
        for name, thread in sides.items():
            self.assertEqual(thread["name"], name if has_names else None)
        self.assertEqual(set(sides), {"poster", "auditor"})
        for name, other, lock in (("poster", "auditor", "audit_lock"),
                                  ("auditor", "poster", "ledger_lock")):
            self.assertEqual(blockers(finding, sides[name]), [sides[other]])
            self.assertEqual(awaited(finding, sides[name])["name"], lock)
            self.assertEqual(own_line(sides[name]["stack"]), line_of("deadlock.c", f"{name} waits"))
        self.assertEqual([each["tid"] for each in with_role(finding, "behind")], [finding["pid"]])
        return sides

    @for_each("auto", "trap")
    def test_cycle_and_holds(self, probe):
        finding = self.only(self.dlwatch(f"--probe={probe}", program("deadlock.c")), "deadlock")
        for name, thread in self.check_pair(finding).items():
            self.assertEqual([own_line(hold["taken"]) for hold in thread["holds"]],
                             [line_of("deadlock.c", f"{name} holds")])

    def test_cycle_without_history(self):
        target = self.hang(program("deadlock.c"))
        for source in ["-p", target.pid], ["--core", self.dump_core(target.pid)]:
            finding = self.only(self.dlwatch(*source), "deadlock")
            self.check_pair(finding, has_names=source[0] == "-p")
            self.assertEqual(finding["pid"], target.pid)

    def test_idle_threads_are_bystanders(self):
        finding = self.only(self.dlwatch(program("deadlock.c"), 8), "deadlock")
        self.assertEqual(len(with_role(finding, "cause")), 2)
        self.assertEqual(len(with_role(finding, "bystander")), 9)

    def test_independent_cycles_are_all_reported(self):
        run = self.dlwatch(build(TESTS / "test_26.c"))
        self.assertEqual((run.status, set(run.kinds)), (FOUND, {"deadlock"}))
        self.assertEqual(sum(len(with_role(finding, "cause")) for finding in run.findings), 4)

    @for_each("auto", "none")
    def test_barrier_with_a_party_gone(self, probe):
        run = self.dlwatch(f"--probe={probe}", case("hangs/barrier_worker_bails.c"))
        finding = self.only(run, "deadlock")
        barrier = awaited(finding, inside(finding, "relax_strip")[0])["barrier"]
        self.assertEqual([barrier[key] for key in ("capacity", "arrived", "round")], [3, 2, 3])
        if probe == "auto":
            missing = [finding["threads"][index]["activity"] for index in barrier["missing"]]
            self.assertIn("exited", missing)

    def test_owner_left_at_fork(self):
        finding = self.only(self.dlwatch(case("hangs/fork_with_lock_held.c")), "deadlock")
        (waiter,) = inside(finding, "forget_routes")
        self.assertEqual([each["activity"] for each in blockers(finding, waiter)], ["left-at-fork"])

    def test_no_owner_is_invented_for_a_raw_futex(self):
        finding = self.only(self.dlwatch(case("hangs/raw_futexes.c")), "deadlock")
        for (thread,) in inside(finding, "wait_left"), inside(finding, "wait_right"):
            self.assertEqual(awaited(finding, thread)["type"], "futex")
            self.assertFalse(thread["blockers"] and thread["blockers_hold"])

    def test_timeout_follows_the_chain(self):
        finding = self.only(self.dlwatch("-t", 1, case("hangs/owner_reads_socket.c")), "timeout")
        (cause,) = with_role(finding, "cause")
        self.assertEqual((cause["tid"], cause["activity"]), (finding["pid"], "in-call"))
        self.expect_names(cause["call"], "read socket")
        self.assertEqual([blockers(finding, each) for each in with_role(finding, "behind")],
                         [[cause]] * 5)

    @for_each("spinning", "polling")
    def test_owner_is(self, activity):
        name = {"spinning": "spinning_owner.c", "polling": "sleepy_owner.c"}[activity]
        finding = self.only(self.dlwatch("-t", 1, case(f"stalls/{name}")), "timeout")
        self.assertEqual([each["activity"] for each in with_role(finding, "cause")], [activity])

    def test_cycle_classes(self):
        for name, cycle in (("plain_inversion", "concurrent"), ("gate_held_for_writing", "gated"),
                            ("inversion_in_one_thread", "one-thread"),
                            ("split_by_create", "ordered")):
            run = self.dlwatch("--cycles=all", case(f"orders/{name}.c"))
            self.assertEqual(self.only(run, "potential-deadlock")["cycle"], cycle)

    @for_each("auto", "trap")
    def test_edges_have_threads_and_both_sites(self, probe):
        run = self.dlwatch(f"--probe={probe}", case("orders/plain_inversion.c"))
        finding = self.only(run, "potential-deadlock")
        (left,), (right,) = inside(finding, "left_first"), inside(finding, "right_first")
        self.assertNotEqual(left["tid"], right["tid"])
        for edge, other in (left, right), (right, left):
            (hold,) = edge["holds"]
            self.assertEqual((blockers(finding, edge), hold["object"]), ([other], other["object"]))
            self.assertEqual(own_line(hold["taken"]) + 1, own_line(edge["stack"]))
            self.assertIn("main", functions(edge["created"]))

    def test_cycles_are_counted(self):
        run = self.dlwatch(case("orders/thousands_from_two_sites.c"))
        self.assertEqual(self.only(run, "potential-deadlock")["count"], 2000)

    def test_cycle_length(self):
        for name, edges in ("long_cycle.c", 200), ("dense_cycles.c", 2):
            finding = self.only(self.dlwatch(case(f"orders/{name}")), "potential-deadlock")
            self.assertEqual(len(with_role(finding, "cause")), edges)

    def test_race_tells_reads_from_writes(self):
        run = self.dlwatch("--race=total", case("races/same_value_written.c"))
        finding = self.only(run, "data-race")
        (reader,), (writer,) = inside(finding, "read_total"), inside(finding, "write_total")
        self.assertEqual(with_role(finding, "cause"), [reader, writer])
        self.assertEqual((reader["mode"], writer["mode"]), ("read", "write"))

    def test_fingerprint_outlasts_runs_and_rebuilds(self):
        same = {self.only(self.dlwatch(program("deadlock.c", *flags)), "deadlock")["fingerprint"]
                for flags in ([], [], ["-no-pie"], ["-O0"])}
        other = self.only(self.dlwatch(case("hangs/c11_mutexes.c")), "deadlock")["fingerprint"]
        self.assertEqual(len(same), 1)
        self.assertNotIn(other, same)

    @for_each("exited", "shared")
    def test_reader_that_cannot_let_go(self, trouble):
        run = self.dlwatch("--stall=300ms", program("reader_trouble.c"), trouble)
        self.expect(run, FOUND, "deadlock", names="read_table")

    def test_signals_do_not_break_a_stall(self):
        run = self.start_dlwatch("--stall=500ms", program("ticking_waiter.c"))
        self.until(lambda: run.kinds == ["stall"], "the stall report", run)

    def test_idle_pool_is_not_behind_a_deadlock(self):
        finding = self.only(self.dlwatch(program("deadlock.c"), 8), "deadlock")
        self.assertTrue(all(each["blockers"] for each in with_role(finding, "behind")))
