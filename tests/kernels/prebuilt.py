"""The programs that guests run. A guest has no compiler, so run.sh first runs this on the host."""
from building import ROOT, case, program

OLD_ROOT = ROOT / "build" / "kernels" / "bullseye" / "root"
OLD_LIBRARIES = OLD_ROOT / "lib" / "x86_64-linux-gnu"
# Without case.h's constructor, which would exempt the program from Yama.
UNDER_YAMA = "-Dconstructor=unused"

PROGRAMS = {
    "routes": program("routes.c", UNDER_YAMA),
    "private": program("deadlock.c", UNDER_YAMA),
    "deadlock": program("deadlock.c"),
    "obedient": program("obedient.c"),
    "refuse_calls": program("refuse_calls.c"),
    "inversion": case("orders/plain_inversion.c"),
    "race": case("races/different_locks.c"),
    "flocks": case("hangs/flocks_crossed.c"),
    "sockets": case("hangs/sockets_both_sending.c"),
    "old_r_debug": program("refers_to_r_debug.c", f"--sysroot={OLD_ROOT}",
                           f"-B{OLD_ROOT}/usr/lib/x86_64-linux-gnu", f"-L{OLD_LIBRARIES}",
                           f"-Wl,-rpath={OLD_LIBRARIES},--disable-new-dtags",
                           f"-Wl,--dynamic-linker={OLD_LIBRARIES}/ld-2.31.so"),
}

if __name__ == "__main__":
    print(*(path.parent for path in PROGRAMS.values()), *OLD_LIBRARIES.glob("l[di]*2.31.so"),
          OLD_LIBRARIES / "libc.so.6", OLD_LIBRARIES / "libpthread.so.0", sep="\n")
