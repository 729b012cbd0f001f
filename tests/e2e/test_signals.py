"""Signals, job control and terminals work as they do without dlwatch."""
import fcntl
import os
import pty
import select
import signal
import termios

import processes
from building import program
from harness import PROBES, EndToEnd, for_each

SIGNALS = (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGUSR1,
           signal.SIGALRM, signal.SIGWINCH)


class Signals(EndToEnd):
    def check_each_arrives_once(self, probe, send):
        run = self.serve_under_dlwatch(f"--probe={probe}", program("signal_counter.c"))
        for number in SIGNALS:
            send(run.pid, number)
            self.until_printed(run, f"{number:02}")
        os.kill(run.pid, signal.SIGUSR2)  # it takes the path that any duplicate took
        self.expect(run.wait(), 0)
        self.assertEqual(run.stdout.split(), ["ready", *(f"{number:02}" for number in SIGNALS)])

    @for_each(*PROBES)
    def test_sent_to_dlwatch(self, probe):
        self.check_each_arrives_once(probe, os.kill)

    @for_each(*PROBES)
    def test_sent_to_the_group(self, probe):
        self.check_each_arrives_once(probe, os.killpg)

    @for_each("auto", "none")
    def test_unhandled_signal_ends_both(self, probe):
        run = self.serve_under_dlwatch(f"--probe={probe}", program("obedient.c"))
        os.kill(run.pid, signal.SIGTERM)
        self.until(lambda: run.status is not None, "dlwatch to end")
        self.expect(run, -signal.SIGTERM)
        self.expect_nothing_left()

    def test_ignored_signals_stay_ignored(self):
        script = 'trap "" HUP INT PIPE CHLD; exec "$@" grep -E "^Sig(Ign|Blk)" /proc/self/status'
        native = self.prepare("bash", "-c", script, "bash")
        self.assertEqual(self.prepare("bash", "-c", script, "bash", self.binary).stdout,
                         native.stdout)


class Terminal(EndToEnd):
    def start_shell(self):
        """An interactive bash on a new terminal."""
        self.terminal, device = pty.openpty()
        self.addCleanup(os.close, self.terminal)
        self.screen = ""
        self.environment |= {"PS1": "prompt> ", "TERM": "dumb", "HISTFILE": os.devnull}
        self.shell = self.start("bash", "--norc", "-i", stdin=device, stdout=device, stderr=device,
                                preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0))
        os.close(device)
        self.read_through("prompt> ")

    def read_through(self, text):
        """Return what the terminal shows before the next occurrence of the text."""
        def shown():
            while text not in self.screen and select.select([self.terminal], [], [], 0)[0]:
                data = os.read(self.terminal, 4096)
                with open(self.shell.files / "stderr", "ab") as transcript:
                    transcript.write(data)
                self.screen += data.decode(errors="replace")
            return text in self.screen
        self.until(shown, repr(text), self.shell)
        before, _, self.screen = self.screen.partition(text)
        return before

    def type(self, text):
        os.write(self.terminal, text.encode())

    def launch(self, *words):
        self.start_shell()
        self.type(" ".join(map(str, [self.binary, *words])) + "\n")

    def expect_shell_status(self, status):
        self.read_through("prompt> ")
        self.type("echo status=$?.\n")
        self.read_through("status=$?.")
        self.read_through("status=")
        self.assertEqual(self.read_through("."), str(status))

    @for_each("auto", "none")
    def test_ctrl_c_arrives_once(self, probe):
        self.launch(f"--probe={probe}", program("signal_counter.c"))
        self.read_through("ready\r\n")
        self.type("\x03")
        self.read_through("02\r\n")
        os.kill(processes.descendants(self.shell.pid)[0], signal.SIGUSR2)
        self.assertNotIn("02", self.read_through("prompt> "))

    @for_each("auto", "none")
    def test_ctrl_c_kills(self, probe):
        self.launch(f"--probe={probe}", program("obedient.c"))
        self.read_through("ready\r\n")
        self.type("\x03")
        self.expect_shell_status(128 + signal.SIGINT)

    @for_each(*PROBES)
    def test_ctrl_z_and_fg(self, probe):
        self.launch(f"--probe={probe}", program("obedient.c"))
        self.read_through("ready\r\n")
        command = processes.named(processes.descendants(self.shell.pid), "obedient")
        for _ in range(2):
            self.type("\x1a")
            self.expect_shell_status(128 + signal.SIGTSTP)
            self.until(lambda: processes.states(command) <= {"t", "T"}, "the command to stop")
            self.read_through("prompt> ")
            self.type("fg\n")
            self.until(lambda: processes.states(command) == {"S"}, "the command to go on")
            self.type("ping\n")
            self.read_through("done\r\n")
        self.type("\x04")
        self.expect_shell_status(0)

    def test_colour_on_a_terminal_unless_refused(self):
        self.start_shell()
        for prefix, coloured in ("", True), ("NO_COLOR=1", False):
            self.type(f"TERM=xterm {prefix} {self.binary} {program('deadlock.c')}\n")
            self.assertEqual("\x1b[" in self.read_through("SUMMARY"), coloured)
            self.read_through("prompt> ")
