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
        self.write("apt-cache", '#!/bin/sh\n[ "$2" = "$ABSENT" ] || echo "$2:"\n', 0o755)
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

    def test_package_that_the_release_lacks(self):
        run, _ = self.run_script("install-packages.sh", "build", OFFLINE="yes",
                                 ABSENT="libzydis-dev")
        self.assertEqual(run.status, 2)
        self.expect_names(run.stderr, "libzydis-dev portable")


class CheckLibraries(EndToEnd):
    def check_with_zydis(self, version):
        (self.folder / "Zydis").mkdir(exist_ok=True)
        self.write("Zydis/Zydis.h", f"#define ZYDIS_VERSION (unsigned long){version}\n"
                                    "#define ZYDIS_VERSION_MAJOR(version) (version)\n")
        flags = self.prepare("pkg-config", "--cflags", "glib-2.0").stdout.split()
        return self.execute(ROOT / "scripts" / "check-libraries.sh", "build", "gcc", "-I.", *flags)

    def test_old_library_is_named_with_the_version_needed(self):
        self.assertEqual(self.check_with_zydis(4).status, 0)
        run = self.check_with_zydis(3)
        self.assertEqual(run.status, 1)
        self.expect_match(run.stderr, "libzydis-dev is too old: version 4 or later")
