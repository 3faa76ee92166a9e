"""Usage: python -m tests.bench [PART...]

Each part's `run` yields rows of: what, our figure, the reference's figure, the reference's name.
Figures are milliseconds unless `what` names another unit. BENCH=quick runs at small sizes, whose figures mean nothing.
"""

import importlib
import sys

PARTS = (
    *("projects", "containers", "boards", "calls", "imports", "clones", "landing"),
    *("proxy", "setup", "dashboard", "review", "rounds", "swarm"),
)

print("| Work | Ours | Reference | | Ratio |\n|---|---|---|---|---|")
for part in sys.argv[1:] or PARTS:
    for what, ours, reference, name in importlib.import_module(f"tests.bench.{part}").run():
        compared = f"{reference:,.2f} | {name} | {reference / ours:.3g}x" if reference else " | | "
        print(f"| {what} | {ours:,.2f} | {compared} |", flush=True)
