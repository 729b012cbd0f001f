"""debuginfod servers that are slow or never answer. Each is a mock on 127.0.0.1."""
import contextlib
import http.server
import signal
import threading

from building import line_of, program
from harness import FOUND, TIMED_OUT, EndToEnd, for_each

BUILD_ID = "12" + "34" * 19


class Debuginfod(EndToEnd):
    def start_server(self, answer):
        """Call `answer` with the handler of each request."""
        self.requests = []
        self.ending = threading.Event()
        requests = self.requests

        class Handler(http.server.BaseHTTPRequestHandler):
            def do_GET(self):
                requests.append(self.path)
                with contextlib.suppress(ConnectionError):
                    answer(self)

            def log_message(self, *_):
                pass
        server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        threading.Thread(target=server.serve_forever).start()
        for step in server.server_close, server.shutdown, self.ending.set:
            self.addCleanup(step)
        self.environment |= {"DEBUGINFOD_URLS": f"http://127.0.0.1:{server.server_port}",
                             "DEBUGINFOD_CACHE_PATH": str(self.folder / "cache"),
                             "no_proxy": "127.0.0.1"}

    def silent(self, _):
        self.ending.wait()

    def trickling(self, handler):
        handler.send_response(200)
        handler.end_headers()
        while not self.ending.wait(0.05):
            handler.wfile.write(bytes(4096))

    def stripped(self, binary):
        copy = self.copy(binary)
        self.prepare("strip", copy)
        return copy

    @for_each("silent", "trickling")
    def test_wait_is_bounded_for_the_whole_run(self, server):
        self.start_server(getattr(self, server))
        first, second = (program("deadlock.c", "-s", level) for level in ("-O0", "-O2"))
        run = self.dlwatch("--on-deadlock=continue", "-t", 2, "sh", "-c", f"{first} & {second}")
        self.assertIn(run.status, (FOUND, TIMED_OUT))
        self.assertIn("deadlock", run.kinds)
        self.expect_match(run.report + run.stderr, r"fetching the debug info of \S*deadlock")
        self.expect_match(run.report + run.stderr, "gave up .* `debuginfod-find debuginfo")
        self.assertEqual(len(self.requests), 1)
        self.assertEqual(list(self.folder.glob("cache/*/debuginfo*")), [])
        self.expect_nothing_left()

    @for_each("launched", "attached")
    def test_sigterm_ends_the_wait(self, mode):
        self.start_server(self.silent)
        binary = program("deadlock.c", "-s")
        target = self.hang(binary) if mode == "attached" else None
        run = self.start_dlwatch(*(["-p", target.pid] if target else [binary]))
        self.until(lambda: self.requests, "a request", run)
        run.process.send_signal(signal.SIGTERM)
        run.wait()
        self.assertNotIn("gave up", run.report + run.stderr)
        if target:
            self.assertEqual(run.status, -signal.SIGTERM)
            target.process.kill()
            target.wait()
        else:
            self.expect(run, FOUND, "deadlock")
        self.expect_nothing_left()

    def test_cached_file_needs_no_server(self):
        self.start_server(self.silent)
        binary = program("deadlock.c", f"-Wl,--build-id=0x{BUILD_ID}")
        cached = self.folder / "cache" / BUILD_ID / "debuginfo"
        cached.parent.mkdir(parents=True)
        cached.write_bytes(binary.read_bytes())
        self.expect(self.dlwatch(self.stripped(binary)), FOUND, "deadlock", names="ledger_lock")
        self.assertEqual(self.requests, [])

    def test_racing_thread_is_not_stopped_for_a_download(self):
        built = program("races_in_library.c")
        original = built.with_suffix(".so")
        self.stripped(original)
        binary = program("races_in_library.c", "-DLINKED", f"-L{built.parent}",
                         f"-l:{original.name}")

        def answer_after_the_race(handler):
            while "raced" not in self.runs[-1].stdout:
                if self.ending.wait(0.01):
                    return
            handler.send_response(200)
            handler.end_headers()
            handler.wfile.write(original.read_bytes())
        self.start_server(answer_after_the_race)
        self.environment["LD_LIBRARY_PATH"] = str(self.folder)
        self.expect(self.dlwatch("--race=total", binary), FOUND, "data-race",
                    names=f"races_in_library.c:{line_of('races_in_library.c', 'stores')}")
