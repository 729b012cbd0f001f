"""Waits that lead out of the process: descriptors, sockets' peers and file locks' holders."""
import fcntl
import os
import socket
import subprocess
import sys

from building import case
from harness import FOUND, TIMED_OUT, EndToEnd, for_each

BOTH_SENDING = "hangs/sockets_both_sending.c"


def descriptors(run):
    return [thread["descriptor"] for thread in run.findings[0]["threads"] if thread["descriptor"]]


class OutsideWaits(EndToEnd):
    def time_out(self, *command, **options):
        run = self.dlwatch("--timeout=1.5", "--", *command, **options)
        self.expect(run, TIMED_OUT, "timeout")
        return run

    def test_ends_of_a_connection_name_each_other(self):
        run = self.dlwatch(case(BOTH_SENDING), "tcp")
        self.expect(run, FOUND, "deadlock")
        first, second = run.findings[0]["threads"]
        for own, other in (first, second), (second, first):
            end = own["descriptor"]
            self.assertEqual((end["type"], end["protocol"], end["peer_pid"], end["peer_address"]),
                             ("socket", "TCP", other["pid"], other["descriptor"]["address"]))
            self.assertEqual(own["activity"], "waiting")
            self.assertTrue(end["send_queue"] > 0 and end["receive_queue"] > 0)

    @for_each("tcp", "unix")
    def test_ordinary_user_gets_a_proof_over(self, variant):
        self.become_nobody()
        self.expect(self.dlwatch(self.copy(case(BOTH_SENDING)), variant), FOUND, "deadlock")

    def test_proof_in_another_network_namespace(self):
        self.need_root()
        if subprocess.run(["unshare", "--net", "true"], stderr=subprocess.DEVNULL).returncode:
            self.skipTest("namespaces are not allowed here")
        self.expect(self.dlwatch("unshare", "--net", case(BOTH_SENDING), "unix"), FOUND, "deadlock")

    @for_each("sendall(bytes(1 << 26))", "recv(1)")
    def test_peer_outside_the_tree_is_named_and_never_proven(self, call):
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(str(self.folder / "server"))
            listener.listen()
            listener.settimeout(60)
            script = f"from socket import *; s = socket(AF_UNIX); s.connect('server'); s.{call}"
            run = self.start_dlwatch("--timeout=3", "--", sys.executable, "-c", script)
            with listener.accept()[0]:
                self.expect(run.wait(), TIMED_OUT, "timeout")
        [end] = descriptors(run)
        self.assertEqual((end["peer_pid"], end["peer_address"]),
                         (os.getpid(), str(self.folder / "server")))

    def test_fifo(self):
        [opening] = descriptors(self.time_out(case("hangs/fifo_opened_too_early.c")))
        self.assertEqual(opening, {"number": None, "type": "fifo", "name": "guest_log"})
        [reading] = descriptors(self.time_out(case("hangs/named_fifo.c")))
        self.assertEqual(reading, {"number": 3, "type": "fifo", "name": str(self.folder / "fifo")})

    @for_each("same_user", "other_user")
    def test_file_lock_held_outside_the_tree_by(self, holder):
        if holder == "other_user":
            self.need_root()
            self.become_nobody()
        with open(self.write("lock", "", 0o666)) as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            run = self.time_out("flock", "lock", "true")
        waiter, outsider = run.findings[0]["threads"]
        self.assertEqual((waiter["blockers"], outsider["pid"], outsider["activity"]),
                         ([1], os.getpid(), "outside"))
        self.expect_match(run.report, rf"held\s+by\s+pid\s+{os.getpid()}")
        self.assertNotIn("owner is unknown", run.report)
