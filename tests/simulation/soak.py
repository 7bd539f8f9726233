"""`python -m tests.simulation.soak [FLEET_DAYS [FIRST_SEED]]` runs the simulation on every core."""

import sys
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

from tests.simulation.promises import Broken
from tests.simulation.simulation import Simulation

DAYS_PER_SEED = 5


def play(seed):
    try:
        return Simulation(seed, DAYS_PER_SEED).run()
    except Broken as error:
        print(error, flush=True)
        return Counter(broken=1)


def main(days=10_000, first=0):
    began, seeds = time.monotonic(), range(first, first + days // DAYS_PER_SEED)
    with ProcessPoolExecutor() as pool:
        counts = sum(pool.map(play, seeds), Counter())
    print(*(f"{number:>10,} {what}" for what, number in sorted(counts.items())), sep="\n")
    print(f"{days:,} fleet-days in {time.monotonic() - began:.0f} s, {counts['broken']} seeds broken")
    return bool(counts["broken"])


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
