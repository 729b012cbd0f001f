"""Random lock programs, judged by searching every interleaving.

A program is a list of scripts for programs/lock_script.c, each a list of steps.
"""
import random

from building import program
from harness import FOUND, EndToEnd, for_each, repeats

TAKING = "mtrw"
LOCKS = ["m0", "m1", "m2", "w3", "w4"]


def random_block(chance, locks, depth):
    lock = chance.choice(locks)
    step = chance.choice("mmmt" if lock[0] == "m" else "rw") + lock[1]
    others = [each for each in locks if each != lock]
    inner = random_block(chance, others, depth - 1) if depth > 1 else []
    return [step, *inner, ")"]


def random_program(chance):
    locks = chance.sample(LOCKS, chance.randint(3, 4))
    workers = range(1, chance.randint(2, 3) + 1)
    has_barrier = chance.random() < 0.3

    def blocks(*counts):
        return [step for _ in range(chance.choice(counts))
                for step in random_block(chance, locks, chance.randint(2, 3))]
    main = [*blocks(0, 1), *(f"c{n}" for n in workers), *blocks(0, 0, 1),
            *(step for n in workers for step in [f"j{n}", *blocks(0, 0, 1)])]
    return [main, *(blocks(1) + ["b"] * has_barrier + blocks(0, 1) for _ in workers)]


def held(script, position):
    stack = []
    for step in script[:position]:
        if step == ")":
            stack.pop()
        elif step[0] in TAKING:
            stack.append(step)
    return stack


def next_position(scripts, state, thread):
    """Where the thread's next step takes it, or None if it cannot move."""
    script, position = scripts[thread], state[thread]
    if position == len(script) or (thread and f"c{thread}" not in scripts[0][:state[0]]):
        return None
    kind, subject = script[position][0], script[position][1:]
    if kind == "j" and state[int(subject)] < len(scripts[int(subject)]):
        return None
    if kind == "b" and any(at < each.index("b") for each, at in zip(scripts[1:], state[1:])):
        return None
    holds = [step[0] for each, at in zip(scripts, state) for step in held(each, at)
             if step[1] == subject]
    if kind not in TAKING or not holds or {kind, *holds} == {"r"}:
        return position + 1
    if kind != "t":
        return None
    depth = len(held(script, position))  # a failed trylock skips its block
    return next(at for at in range(position + 1, len(script) + 1) if len(held(script, at)) == depth)


def can_deadlock(scripts):
    end = tuple(map(len, scripts))
    pending = [(0,) * len(scripts)]
    seen = set(pending)
    while pending:
        state = pending.pop()
        successors = {(*state[:thread], position, *state[thread + 1:])
                      for thread in range(len(scripts))
                      if (position := next_position(scripts, state, thread)) is not None}
        if not successors and state != end:
            return True
        pending += successors - seen
        seen |= successors
    return False


class RandomPrograms(EndToEnd):
    @for_each("auto", "trap")
    def test_verdicts_match_exhaustive_search(self, probe):
        chance, truths = random.Random(probe), set()
        for _ in range(repeats(50, 500)):
            scripts = random_program(chance)
            truth = can_deadlock(scripts)
            truths.add(truth)
            run = self.dlwatch(f"--probe={probe}", "--cycles=concurrent", program("lock_script.c"),
                               *map("".join, scripts))
            self.assertEqual((run.status, set(run.kinds)),
                             (FOUND, {"potential-deadlock"}) if truth else (0, set()))
        self.assertEqual(truths, {False, True})
