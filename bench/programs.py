"""Software that we did not write, each with work whose output is always the same."""
import os
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from measure import Command, NoFigure
from workloads import SOURCES


@dataclass(frozen=True)
class Program:
    """`work` and `prepare` are shell scripts. In them, $REAL is bench/real, and a timed
    program does $SIZE times its usual work."""

    name: str
    needs: str  # a command
    what: str
    work: str
    prepare: str = ":"
    timed: bool = False  # steady enough for the `real` section

    def command(self, folder: Path, script: str = "", size: int = 1) -> Command:
        setting = (f"cd {shlex.quote(str(folder))}; REAL={shlex.quote(str(SOURCES / 'real'))}; "
                   f"PATH={shlex.quote(search_path())}; SIZE={size}")
        return ["sh", "-ec", f"{setting}; {script or self.work}"]


def search_path() -> str:
    """Debian's programs come first, and it keeps PostgreSQL's server out of the way."""
    return os.pathsep.join([*map(str, Path("/usr/lib/postgresql").glob("*/bin")), "/usr/bin",
                            os.environ["PATH"]])


TEXT = "seq 1 $((5000000 * SIZE)) | rev > text"
UNPRIVILEGED = "setpriv --reuid=nobody --regid=nogroup --clear-groups " * (os.geteuid() == 0)
SQL = """create table t(n integer primary key, s); create index i on t(s);
with recursive c(n) as (select 1 union all select n + 1 from c where n < 600000 * $SIZE)
insert into t select n, hex(n * n) from c; select count(*), max(s) from t"""


def served(server: str, ready: str, load: str) -> str:
    return (f"{server} >log 2>&1 & until {ready} >/dev/null 2>&1; do kill -0 $!; sleep 0.05; done; "
            f"{load}; kill $!; wait $!")


PROGRAMS = [
    Program("pigz", "pigz", "Compress 39 MB on 4 threads", "exec pigz -p4 -c text", TEXT, True),
    Program("zstd", "zstd", "The same", "exec zstd -T4 -9 -c text", TEXT, True),
    Program("xz", "xz", "The same", "exec xz -T4 -0 -c text", TEXT, True),
    Program("git", "git", "Pack and search the C headers on 4 threads",
            "git -C repo pack-objects -q --all --threads=4 --no-reuse-object --stdout </dev/null "
            ">/dev/null; exec git -C repo grep --threads=4 --cached -c 'lock.*;'",
            "git init -q repo; cd repo; for n in $(seq $SIZE); do mkdir $n; "
            "cp -r /usr/include/linux /usr/include/*.h $n; "
            "find $n -type f -exec sed -i s/^/$n/ {} +; done; "
            "git add .; git -c gc.auto=0 -c user.name=b -c user.email=b@invalid commit -qm h",
            True),
    Program("sqlite3", "sqlite3", "The shell inserts 600,000 indexed rows",
            f'exec sqlite3 -init /dev/null :memory: "{SQL}"', timed=True),
    Program("libsqlite3", "sqlite3", "Two threads insert through one connection",
            "exec ./inserts $SIZE",
            'gcc -O2 -pthread "$REAL/sqlite_threads.c" -o inserts -lsqlite3', True),
    Program("python3", "python3", "Thread and process pools", 'exec python3 "$REAL/pools.py" $SIZE',
            timed=True),
    Program("node", "node", "Worker threads and zlib", 'exec node "$REAL/workers.js" $SIZE',
            timed=True),
    Program("java", "javac", "A parallel stream into a concurrent map", "exec java Streams $SIZE",
            'javac -d . "$REAL/Streams.java"', True),
    Program("memcached", "memcached", "Four clients store and touch, with eviction",
            served(UNPRIVILEGED + "memcached -s cache -t 4 -m 64", "test -S cache",
                   'python3 "$REAL/cache_load.py" cache') + "; rm -f cache"),
    Program("redis", "redis-server", "redis-benchmark, I/O threads and a background save",
            served("redis-server --port 0 --unixsocket redis --io-threads 2 --dbfilename $$.rdb",
                   "redis-cli -s redis ping",
                   "redis-cli -s redis bgsave; redis-benchmark -s redis -n 102400 -P 64 "
                   "-t incr,lpush >/dev/null; sleep 0.2; redis-cli -s redis llen mylist")),
    Program("postgresql", "postgres", "pgbench with four clients",
            served(UNPRIVILEGED + 'postgres -D data -F -h "" -k "$PWD"', 'pg_isready -h "$PWD"',
                   'export PGHOST="$PWD" PGUSER=bench PGDATABASE=postgres; pgbench -i 2>/dev/null; '
                   "pgbench -n -c 4 -j 2 -t 300 | grep processed"),
            UNPRIVILEGED + "initdb -N -A trust -U bench data"),
    Program("ffmpeg", "ffmpeg", "Scale and encode 600 frames with FFV1",
            "exec ffmpeg -v error -f lavfi -i testsrc2=s=640x360:d=$((24 * SIZE)) "
            "-vf scale=480:270 -c:v ffv1 -level 3 -threads 4 -f md5 -", timed=True),
    Program("glib", "pkg-config", "A thread pool and a queue", "exec ./pool",
            'gcc -O2 "$REAL/glib_pool.c" -o pool $(pkg-config --cflags --libs glib-2.0)'),
    Program("openmp", "gcc", "Parallel loops with a critical section", "exec ./loops",
            'gcc -O2 -fopenmp "$REAL/openmp.c" -o loops'),
    Program("rust", "rustc", "A channel and mutexes", "exec ./channels",
            'rustc -O "$REAL/channels.rs"'),
    Program("go-static", "go", "Goroutines under the collector; stripped", "exec ./go-static",
            'CGO_ENABLED=0 go build -ldflags=-s -o go-static "$REAL/goroutines.go"'),
    Program("go-cgo", "go", "Goroutines that call into libc", "exec ./go-cgo",
            'CGO_ENABLED=1 go build -o go-cgo "$REAL/goroutines.go"'),
    Program("tmux", "tmux", "An interactive bash: Ctrl-Z, `fg`, Ctrl-C",
            'exec sh "$REAL/terminal.sh"'),
    Program("make", "make", "`make -j4` on dlwatch's `report/`",
            'top="$REAL/../.."; for n in $(seq $SIZE); do rm -rf out; '
            'make -s -j4 -C "$top" BUILD="$PWD/out" CFLAGS=-O0 '
            '$(cd "$top"; ls report/*.c | sed "s|^|$OLDPWD/out/|; s/c$/o/"); done; '
            "cat out/*/*.o | cksum",
            timed=True),
]


@contextmanager
def prepared(program: Program, size: int = 1) -> Iterator[Command]:
    """The command for the program's work, in a folder that lasts as long as the block."""
    if not shutil.which(program.needs, path=search_path()):
        raise NoFigure(f"no {program.needs}")
    with tempfile.TemporaryDirectory(prefix="dlwatch-bench-") as name:
        folder = Path(name)
        if UNPRIVILEGED and UNPRIVILEGED in program.work:
            shutil.chown(folder, "nobody")
        if subprocess.run(program.command(folder, program.prepare, size),
                          stdout=subprocess.DEVNULL).returncode:
            raise NoFigure("failed to prepare")
        yield program.command(folder, size=size)
