"""What the fuzzers share: seeded damage to data and to bytes, and the long run."""

import copy
import json
import math
import random
import sys
import tempfile
import time
import traceback
from contextlib import suppress
from pathlib import Path

ODD = [None, True, -1, 0, 2**63, 10**400, 1e308, 0.5, math.nan, math.inf, [], {}, [[]], [None], [1]]
ODD += ["", "x", "-1", "</think>", "{", "[1]", '{"role": []}', "half \ud83d", "\0", "²", "9" * 5000]
MARKS = [b"", b"\n", b"\xff" * 4, b"\0" * 4, b"[" * 2000, b"&a ", b"*a", b"!!set ", b"? ", b"<<: "]
LONGEST_SECONDS = 2


def places(value):
    """Every container in the data, with each of its keys."""
    keys = value if isinstance(value, dict) else range(len(value)) if type(value) is list else ()
    for key in keys:
        yield value, key
        yield from places(value[key])


def damaged(rng, value):
    """A copy with a few parts gone, swapped, nested or odd, also inside texts that are JSON."""
    value = copy.deepcopy(value)
    for _ in range(rng.randint(0, 4)):
        if not (found := list(places(value))):
            break
        (holder, key), (other, other_key) = rng.choice(found), rng.choice(found)
        match rng.randrange(6):
            case 0:
                del holder[key]
            case 1:
                holder[key] = copy.deepcopy(other[other_key])
            case 2:
                for _ in range(rng.choice([1] * 8 + [100, 270])):
                    holder[key] = rng.choice([[holder[key]], {"content": holder[key]}])
                break
            case 3 if isinstance(holder[key], str) and holder[key].startswith(("[", "{")):
                with suppress(ValueError):
                    holder[key] = json.dumps(damaged(rng, json.loads(holder[key])))
            case _:
                holder[key] = copy.deepcopy(rng.choice(ODD))
    return value


def scratched(rng, data):
    """The bytes, at times with a stretch cut out or a mark put in."""
    if rng.random() < 0.7:
        return data
    start = rng.randint(0, len(data))
    end = rng.choice([start, start + 1, start + 9, len(data)])
    return data[:start] + rng.choice(MARKS) + data[end:]


def run_for(seconds, parser, folder):
    """Print the first seed of each kind of failure, and of a slow case. True if there was none."""
    failures, seed, started = {}, 0, time.process_time()
    while (before := time.process_time()) - started < seconds:
        try:
            parser(random.Random(seed), folder)
            if seed and time.process_time() - before > LONGEST_SECONDS:
                failures.setdefault(f"slow {seed}", (seed, f"{time.process_time() - before:.0f} s"))
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            last = [f for f in frames if "opengrade" in Path(f.filename).parts] or frames
            where = f"{Path(last[-1].filename).name}:{last[-1].lineno} {type(error).__name__}"
            failures.setdefault(where, (seed, ascii(str(error))[:120]))
        seed += 1
    print(f"{parser.__name__}: {seed:,} cases in {seconds} s of CPU", flush=True)
    for where, example in failures.items():
        print("   ", where, *example, flush=True)
    return not failures


def main(parsers):
    """Run for the seconds on the command line, each of the parsers named there or else all."""
    import resource

    resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31))
    chosen = [parser for parser in parsers if parser.__name__ in sys.argv[2:]] or parsers
    with tempfile.TemporaryDirectory() as scratch:
        passed = [run_for(int(sys.argv[1]), parser, Path(scratch)) for parser in chosen]
    sys.exit(not all(passed))
