"""GLib's installed tests, run as one command, as a project's own test runner would run them."""
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from sections import Cell, failures

COLUMNS = ["Options", "Tests that pass natively", "And under dlwatch", "Deadlocks",
           "Potential deadlocks", "Between classes", "Other findings"]
SECONDS_A_TEST = 600
AT_ONCE = 8  # many of them mostly sleep or yield

# Of GIO's tests, those that need no network, no message bus and no desktop.
GIO = """async-close-output-stream async-splice-output-stream autoptr-gio buffered-input-stream
buffered-output-stream cancellable contexts converter-stream credentials data-input-stream
data-output-stream error fileattributematcher filter-streams g-file g-file-info g-icon gdbus-error
gdbus-message gdbus-serialization giomodule glistmodel gsubprocess io-stream memory-input-stream
memory-output-stream memory-settings-backend mount-operation null-settings-backend permission
pollable readwrite resources simple-async-result sleepy-stream srvtarget stream-rw_all task
testfilemonitor tls-certificate tls-interaction unix-fd unix-streams vfs""".split()
# These measure speed, or take minutes. The last four keep 100 threads yielding to one another.
LEFT_OUT = ["performance", "performance-threaded", "utf8-performance", "thread-pool-slow",
            "1bit-mutex", "mutex", "rec-mutex", "rwlock"]


def glib_tests(root: Path, only: list[str] | None) -> list[Path]:
    """GLib's and GObject's compiled tests, and the chosen ones of GIO."""
    tests = []
    for description in sorted((root / "usr/share/installed-tests/glib").glob("*.test")):
        test = root / "usr/libexec/installed-tests/glib" / description.stem
        code = test.read_bytes() if test.is_file() else b""
        if (code.startswith(b"\x7fELF") and (b"libgio-2.0" not in code or test.name in GIO)
                and (test.name in only if only else test.name not in LEFT_OUT)):
            tests.append(test)
    return tests


def passing(tests: list[Path], *wrapper: str) -> list[Path]:
    """Each runs in a folder of its own."""
    script = ('name=${1##*/}; mkdir "$name" && cd "$name" && HOME=$PWD TMPDIR=$PWD '
              f'timeout {SECONDS_A_TEST} "$1" >/dev/null 2>&1 && echo "$name"; exit 0')
    runner = ["xargs", "-0", "-r", "-n1", f"-P{AT_ONCE}", "sh", "-c", script, "sh"]
    environment = {"PATH": "/usr/bin:/bin", "LANG": "C.UTF-8", "GIO_USE_VFS": "local",
                   "GSETTINGS_BACKEND": "memory", "DBUS_SESSION_BUS_ADDRESS": "disabled:",
                   "DBUS_SYSTEM_BUS_ADDRESS": "disabled:"}
    with tempfile.TemporaryDirectory(prefix="dlwatch-") as folder:
        passed = subprocess.run([*wrapper, *runner], cwd=folder, env=environment, text=True,
                                input="\0".join(map(str, tests)),
                                stdout=subprocess.PIPE).stdout.split()
    if failed := [test.name for test in tests if test.name not in passed]:
        print("failed", "under dlwatch:" if wrapper else "natively:", *failed, file=sys.stderr)
    return [test for test in tests if test.name in passed]


def glib_rows(dlwatch: str, root: Path, reports: Path,
              only: list[str] | None) -> Iterator[list[Cell]]:
    tests = passing(glib_tests(root, only))
    if not tests:
        failures.append("no tests")
        yield ["not run: install libglib2.0-tests, or give --root", *[""] * (len(COLUMNS) - 1)]
        return
    reports.mkdir(parents=True, exist_ok=True)
    modes: dict[str, list[str]] = {"default": [], "classes": ["--classes"]}
    for name, options in modes.items():
        stem = reports / f"glib-{name}"
        passed = passing(tests, dlwatch, *options, "--on-deadlock=kill-process",
                         f"--output={stem}.txt", f"--json={stem}.json", "--")
        if len(passed) < len(tests):
            failures.append("a test failed under dlwatch")
        kinds = ["classes" if finding.get("classes") else finding["kind"]
                 for finding in map(json.loads, Path(f"{stem}.json").read_text().splitlines())]
        counts = [kinds.count(kind) for kind in ("deadlock", "potential-deadlock", "classes")]
        yield [f"`{options[0]}`" if options else name,
               *map(str, [len(tests), len(passed), *counts, len(kinds) - sum(counts)])]
