"""Parks threads in many sorts of frame, and prints what faulthandler makes of them."""
import asyncio
import contextlib
import faulthandler
import sys
import threading
import time

PLACES = []
never = threading.Lock()
never.acquire()


def park(*_):
    never.acquire()


def place(function):
    PLACES.append(function)
    return function


@place
def in_generator():
    def produce():
        yield 1
        yield park()
    list(produce())


@place
def in_comprehension():
    return [park()
            for _ in
            range(3)]


@place
def in_callback_from_c():
    sorted([1, 2], key=lambda _: next(map(park, [1])))


@place
def in_constructor():
    class Slow:
        def __init__(self, waits):
            if waits:
                park()
    for count in range(100):  # the interpreter specialises a call that it has seen often
        Slow(count == 99)


@place
def in_handler_of_exception():
    try:
        raise KeyError
    except KeyError:
        with contextlib.suppress(OSError):
            dict(
                first=1,
                second=park(),
            )


@place
def in_coroutine():
    async def inner():
        park()

    async def outer():
        await inner()
    asyncio.run(outer())


@place
def in_recursion(depth=60):
    return in_recursion(depth - 1) if depth else park()


@place
def in_property():
    class Lazy:
        @property
        def value(self):
            return park()
    return Lazy().value


@place
def far_down_a_long_function():
    source = "def größe_中_𠮷():\n" + "    x = [1, 2]\n" * 300 + "\n" * 400 + "    park()\n"
    names = {"park": park}
    exec(compile(source, "<made up>", "exec"), names)
    names["größe_中_𠮷"]()


@place
def in_class_body():
    class Late:
        value = park()


for function in PLACES:
    threading.Thread(target=function, name=f"{function.__name__} ✓", daemon=True).start()
while sum(frame.f_code.co_name == "park" and frame.f_lineno > frame.f_code.co_firstlineno
          for frame in sys._current_frames().values()) < len(PLACES):
    time.sleep(0.01)
faulthandler.dump_traceback()
print("ready", flush=True)
sys.stdin.read()
