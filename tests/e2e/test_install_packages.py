"""The set-up scripts, against mocks of apt-get, dpkg-query and sudo."""
from building import ROOT
from harness import EndToEnd, text_of

# It records what it would have done. Where $CONFLICT is asked for, it acts as apt does.
APT_GET = """#!/bin/sh
case " $* " in *" install "*) ;; *) exit 0 ;; esac
case " $* " in *" $CONFLICT "*)
    case " $* " in
    *" --simulate "*) printf 'Remv libc++-dev [1:14]\\nRemv libunwind-14-dev [1:14]\\n'; exit 0 ;;
    *" --no-remove "*) echo 'E: remove is disabled.' >&2; exit 100 ;;
    esac
    echo libc++-dev >>"$RECORDS/removed"
esac
case " $* " in *" --simulate "*) exit 0 ;; esac
[ -z "$OFFLINE" ] || exit 100
echo "$*" >>"$RECORDS/installed"
"""


class InstallPackages(EndToEnd):
    def run_script(self, script, argument, **variables):
        self.write("apt-get", APT_GET, 0o755)
        self.write("dpkg-query", "#!/bin/sh\nexit 1\n", 0o755)
        self.write("sudo", '#!/bin/sh\nexec "$@"\n', 0o755)
        self.write("make", '#!/bin/sh\nexit 9\n', 0o755)
        self.environment |= {"PATH": f"{self.folder}:{self.environment['PATH']}",
                             "RECORDS": str(self.folder), "CONFLICT": "nothing", **variables}
        run = self.execute(ROOT / "scripts" / script, argument)
        self.assertEqual(text_of(self.folder / "removed"), "", "removed packages")
        return run, text_of(self.folder / "installed").split()

    def test_conflict_removes_nothing(self):
        run, installed = self.run_script("setup.sh", "demo", CONFLICT="libunwind-dev")
        self.assertEqual(run.status, 2)
        self.expect_names(run.stderr, "libunwind-dev libc++-dev libunwind-14-dev docs/install.md")
        self.assertIn("libzydis-dev", installed)
        self.assertNotIn("libunwind-dev", installed)

    def test_without_conflict_installs_all(self):
        run, installed = self.run_script("install-packages.sh", "build")
        self.assertEqual(run.status, 0)
        self.assertIn("libunwind-dev", installed)

    def test_other_failure_is_passed_on(self):
        run, installed = self.run_script("install-packages.sh", "build", OFFLINE="yes")
        self.assertEqual((run.status, installed), (100, []))
