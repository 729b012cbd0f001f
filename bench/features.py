"""Sections that time each option on a small input, a usual one, and ten times that."""
import json
import re
import statistics
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from operator import attrgetter
from pathlib import Path

from heartbeat import Visit, beating
from measure import Command, Job, Run, run, serving
from sections import FINDING_STATUS, MIB, Cell, figure, table
from trials import Check, Results, Trial, in_json, json_lines, reports, says
from workloads import SANITIZER_FLAG, SOURCES, SPEED_SHAPES, Bench

TSAN = "ThreadSanitizer"
MOST_PAIRS = 200  # in faults.c
PAIR_COUNTS = (1, MOST_PAIRS // 10, MOST_PAIRS)


def scaled(bench: Bench, sizes: Sequence[int]) -> list[int]:
    return list(dict.fromkeys(max(2, round(size * bench.size)) for size in sizes))


def fault(bench: Bench, shape: str, size: int, sanitized: bool = False) -> Command:
    return [bench.program("faults.c", *[SANITIZER_FLAG] * sanitized), shape, str(size)]


def finding(bench: Bench, arguments: Command, check: Check) -> Trial:
    return Trial(Job([bench.dlwatch, *arguments], FINDING_STATUS), check)


def provoke(bench: Bench) -> None:
    """`--provoke`, against the run that only predicts"""
    def row(shape: str, outcome: str, kind: str, count: int) -> list[Cell]:
        command = fault(bench, shape, count)
        results = Results({
            "native": Trial(Job(command)),
            "plain": finding(bench, command, reports("potential deadlock", count)),
            "provoke": finding(bench, ["--provoke", *command], reports(kind, count)),
        }, bench.runs, whole_tree=False)
        return [outcome, str(count), partial(results.time, "native"),
                partial(results.cost, "plain"), partial(results.cost, "provoke"),
                partial(results.ratio, "provoke", "plain")]

    table("Each prediction is tried in runs of its own, and ten is the most that are tried.\n"
          "Memory is dlwatch's own.",
          ["The cycles", "Predictions", "Native", "dlwatch", "`--provoke`", "Against dlwatch"],
          (row(*case, count) for case in (("near-misses", "Close", "deadlock"),
                                          ("inversions", "Cannot close", "potential deadlock"))
           for count in (1, 10)))


def race(bench: Bench) -> None:
    """`--race`, against ThreadSanitizer and Helgrind"""
    sizes = {"hot-variable": (10, 500, 5000), "long-function": (500,),
             "cold-variable": (30_000, 300_000), "many-sharers": (20, 200),
             "many-racers": (100, 1000)}

    def row(shape: str, size: int) -> list[Cell]:
        command = fault(bench, shape, size)
        results = Results({
            "native": Trial(Job(command)),
            "dlwatch": finding(bench, ["--race", "total", *command], reports("data race", 1)),
            TSAN: Trial(Job([*bench.wrapper(TSAN), *fault(bench, shape, size, True)],
                            FINDING_STATUS), says("Location is global 'total'", 1)),
            "Helgrind": Trial(Job([*bench.wrapper("Helgrind"), *command]),
                              says('inside data symbol "total"', 1)),
        }, bench.runs)
        return [shape, f"{size:,}", partial(results.time, "native"),
                *(partial(results.relative_cost, tool, "native")
                  for tool in ("dlwatch", TSAN, "Helgrind"))]

    table("Time against native, and peak memory. Each tool must report the one race.",
          ["Shape", "Size", "Native", "dlwatch", TSAN, "Helgrind"],
          (row(shape, size) for shape in sizes for size in scaled(bench, sizes[shape])))


def core(bench: Bench) -> None:
    """`--core` on a hung service, against gdb and eu-stack"""
    program = bench.program("hung_service.c")

    def row(threads: int) -> list[Cell]:
        with tempfile.TemporaryDirectory() as folder:
            # gcore writes out every stack in full.
            with serving(["prlimit", "--stack=65536", program, str(threads)]) as service:
                run(Job(["gcore", "-o", f"{folder}/core", str(service.pid)]))
            dump = f"{folder}/core.{service.pid}"
            shows_stack = says(r"^#\d+ .* post_entry\b", 1)
            results = Results({
                "dlwatch": finding(bench, ["--core", dump], reports("deadlock", 1)),
                "eu-stack": Trial(Job(["eu-stack", "--core", dump, "-e", program]), shows_stack),
                "gdb": Trial(Job(["gdb", "-nx", "-batch", "-ex", "thread apply all bt", program,
                                  dump]), shows_stack),
            }, bench.runs)
            return [f"{threads:,}", figure(Path(dump).stat().st_size / MIB, " MiB"),
                    *(partial(results.cost, tool) for tool in ("dlwatch", "eu-stack", "gdb")),
                    *(partial(results.ratio, tool, "dlwatch") for tool in ("eu-stack", "gdb"))]

    table("dlwatch must prove the deadlock, and the others must show a stack that is in it.",
          ["Idle threads", "Core", "dlwatch", "eu-stack", "gdb", "Speed against eu-stack",
           "Speed against gdb"],
          map(row, scaled(bench, (8, 100, 1000))))


def watch(bench: Bench) -> None:
    """`-p PID --watch`: attaching, detaching, and what the target feels"""
    def visit(threads: int) -> Visit:
        with beating(bench, threads) as target:
            return target.visit(bench.dlwatch)

    def pause_under_gdb(threads: int) -> str:
        with beating(bench, threads) as target:
            return figure(target.pause_under_gdb() * 1000, " ms")

    visits = {threads: [visit(threads) for _ in range(bench.runs)]
              for threads in scaled(bench, (8, 100, 1000))}

    def medians(threads: int, factor: float, unit: str, *fields: str) -> list[Cell]:
        return [figure(statistics.median(map(attrgetter(field), visits[threads])) * factor, unit)
                for field in fields]

    table("Attaching lasts until the target sees its lock function patched, and detaching from\n"
          "SIGINT until dlwatch has ended. Locking is the time of a nested pair against native.",
          ["Idle threads", "Attach", "Detach", "Locking while watched", "Locking afterwards",
           "dlwatch's memory"],
          ([f"{threads:,}", *medians(threads, 1000, " ms", "attach", "detach"),
            *medians(threads, 1, "x", "watched_slowdown", "later_slowdown"),
            *medians(threads, 1 / MIB, " MiB", "peak_bytes")] for threads in visits))
    table("The longest pause of the thread that locks. gdb only attaches and detaches, once.",
          ["Idle threads", "Native", "Attaching", "Watched", "Detaching", "gdb"],
          ([f"{threads:,}", *medians(threads, 1000, " ms", "native_pause", "attach_pause",
                                     "watched_pause", "detach_pause"),
            partial(pause_under_gdb, threads)] for threads in visits))


def second_stack(bench: Bench) -> None:
    """`--second-stack`, against default options"""
    def has_whole_stacks(count: int, result: Run) -> bool:
        findings = [json.loads(line) for line in json_lines(result)]
        return len(findings) == count and all(
            any(frame["function"] == "take_in_turn" for frame in thread["holds"][0]["taken"])
            for found in findings for thread in found["threads"])

    def row(name: str, size: int, native: Command, plain: Trial, second: Trial) -> list[Cell]:
        results = Results({"native": Trial(Job(native)), "plain": plain, "second": second},
                          bench.runs)
        return [name, f"{size:,}", partial(results.time, "native"), partial(results.cost, "plain"),
                partial(results.cost, "second"), partial(results.ratio, "second", "plain")]

    def rows() -> Iterator[list[Cell]]:
        shapes = [shape for shape in SPEED_SHAPES if shape.name in ("nested", "stacks")]
        for shape in bench.chosen(shapes):
            for rounds in (shape.rounds // 10, shape.rounds):
                command = bench.job("native", shape, rounds).command
                output = bench.checksum(shape, rounds)
                yield row(shape.name, rounds, command,
                          Trial(Job([bench.dlwatch, *command], output=output)),
                          Trial(Job([bench.dlwatch, "--second-stack", *command], output=output)))
        for count in PAIR_COUNTS:
            command = fault(bench, "inversions", count)
            yield row("inversions", count, command,
                      finding(bench, ["--json=-", *command], in_json("potential-deadlock", count)),
                      finding(bench, ["--json=-", "--second-stack", *command],
                              partial(has_whole_stacks, count)))

    table("In `inversions`, each held lock's stack must reach the start of its thread.",
          ["Shape", "Size", "Native", "dlwatch", "`--second-stack`", "Against dlwatch"], rows())


def suppressions(bench: Bench) -> None:
    """`--suppressions` with small and large files, against ThreadSanitizer"""
    misses = ("deadlock:^plugin_{}_load$", "deadlock:third_party/*/cache_{}.c",
              "deadlock:libvendor{}.so", "race:Metrics{}::add")

    def row(rules: int, count: int) -> list[Cell]:
        command = fault(bench, "inversions", count)
        with tempfile.NamedTemporaryFile("w") as file:
            file.writelines(misses[i % len(misses)].format(i) + "\n" for i in range(rules - 1))
            print("deadlock:^take_pair_", file=file, flush=True)
            options = f"TSAN_OPTIONS=suppressions={file.name}:print_suppressions=1"
            results = Results({
                "plain": finding(bench, command, reports("potential deadlock", count)),
                "dlwatch": Trial(Job([bench.dlwatch, "-v", "--suppressions", file.name, *command]),
                                 says(rf"used suppression deadlock:\^take_pair_ .* {count} match",
                                      1)),
                TSAN: Trial(Job(["env", options, *bench.wrapper(TSAN),
                                 *fault(bench, "inversions", count, True)]),
                            says(rf"^{count} deadlock:\^take_pair_", 1)),
            }, bench.runs)
        return [f"{rules:,}", str(count), partial(results.time, "plain"),
                partial(results.cost, "dlwatch"), partial(results.cost, TSAN),
                partial(results.ratio, TSAN, "dlwatch")]

    table("Only the last rule matches, and it must hide every finding.",
          ["Rules", "Findings", "dlwatch with no file", "dlwatch", TSAN, f"Speed against {TSAN}"],
          (row(rules, count) for rules in (10, 1000, 10_000) for count in (1, MOST_PAIRS)))


def amalgamated(bench: Bench, folder: Path) -> str:
    """Builds faults.c at the end of a file about as long as SQLite's."""
    source = folder / "amalgamation.c"
    code = (SOURCES / "faults.c").read_text().replace('"shape.h"', f'"{SOURCES}/shape.h"')
    source.write_text("/* some other part of the code */\n" * 250_000 + code)
    return replace(bench, folder=folder).program(str(source))


def formats(bench: Bench) -> None:
    """Each output format, as threads and findings grow"""
    def has_sarif_results(path: Path, count: int, _: Run) -> bool:
        return len(json.loads(path.read_bytes())["runs"][0]["results"]) == count

    def row(name: str, size: int, target: Command, kind: str, count: int) -> list[Cell]:
        with tempfile.NamedTemporaryFile() as sarif:
            checks: dict[str, tuple[Command, Check]] = {
                "text": ([], reports(kind, count)),
                "all": (["--all"], reports(kind, count)),
                "json": (["--json=-"], in_json(kind.replace(" ", "-"), count)),
                "sarif": (["--sarif", sarif.name],
                          partial(has_sarif_results, Path(sarif.name), count)),
                "dot": (["--dot=-"], says("subgraph cluster", count)),
            }
            results = Results({form: finding(bench, [*options, *target], check)
                               for form, (options, check) in checks.items()}, bench.runs)
        return [name, f"{size:,}", partial(results.cost, "text"),
                *(partial(results.relative_cost, form, "text") for form in list(checks)[1:])]

    def rows() -> Iterator[list[Cell]]:
        hung: dict[str, Callable[[int], Command]] = {
            "Idle threads": lambda threads: [bench.program("hung_service.c"), str(threads)],
            "Threads in the cycle": partial(fault, bench, "ring"),
        }
        for name, command in hung.items():
            for threads in scaled(bench, (2, 100, 1000)):
                with serving(command(threads)) as service:
                    yield row(name, threads, ["-p", str(service.pid)], "deadlock", 1)
        for count in PAIR_COUNTS:
            yield row("Findings", count, fault(bench, "inversions", count), "potential deadlock",
                      count)
        with tempfile.TemporaryDirectory() as folder:
            program = amalgamated(bench, Path(folder))
            for count in PAIR_COUNTS[1:]:
                yield row("Findings in a long source file", count,
                          [program, "inversions", str(count)], "potential deadlock", count)

    table("The whole run with the text report alone, then with each option against that.",
          ["What grows", "Size", "Text", "`--all`", "`--json`", "`--sarif`", "`--dot`"], rows())


def write_baseline(path: Path, line: bytes, count: int, outdated: bool) -> None:
    """The finding itself, after others of its size in functions and on locks of other names."""
    known = json.loads(line)
    if outdated:
        del known["fingerprint_version"]
        known["fingerprint"] = "f" * 32
    text = json.dumps(known, separators=(",", ":"))
    other = re.sub(r'("(?:function|name)":")', r"\1other_@_", text)
    with path.open("w") as file:
        for number in range(count - 1):
            file.write(other.replace("@", str(number))
                       .replace(known["fingerprint"], f"{number:032x}") + "\n")
        file.write(text + "\n")


def baseline(bench: Bench) -> None:
    """`--baseline`, against the same run without one"""
    command = fault(bench, "inversions", 1)
    (line,) = json_lines(run(Job([bench.dlwatch, "--json=-", *command], FINDING_STATUS)))

    def rows() -> Iterator[list[Cell]]:
        for count in scaled(bench, (100, 10_000, 100_000)):
            with tempfile.TemporaryDirectory() as folder:
                trials = {"plain": finding(bench, command, reports("potential deadlock", 1))}
                for name in "current", "outdated":
                    path = Path(folder, name)
                    write_baseline(path, line, count, name == "outdated")
                    trials[name] = Trial(Job([bench.dlwatch, f"--baseline={path}", *command]),
                                         says(f"0 new, 1 known, {count - 1} no longer seen", 1))
                size = figure(path.stat().st_size / MIB, " MiB")
                results = Results(trials, bench.runs, whole_tree=False)
            yield [f"{count:,}", size, *(partial(results.cost, name) for name in trials)]

    table("The whole run of a program with one known finding. Memory is dlwatch's own.",
          ["Findings", "File", "No baseline", "Baseline", "Baseline of an earlier release"], rows())


FEATURES = {section.__name__.replace("_", "-"): section
            for section in (provoke, race, core, watch, second_stack, suppressions, baseline,
                            formats)}
