"""Check results, then print each measured figure beside its target. Run it on an idle machine."""

import argparse
from importlib import import_module

from benchmarks.timing import one_pass
from gpukin.engine.backends import BACKENDS, probe
from validation.models import SINGLE

PARTS = "models searches bootstrap methods commands scaling large body effort sass gpu".split()

parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
parser.add_argument("parts", nargs="*", help=f"of {', '.join(PARTS)}; default: all that can run")
parser.add_argument("--models", nargs="+", choices=SINGLE, default=SINGLE, metavar="MODEL")
parser.add_argument("--small", action="store_true", help="only see that the gpu part runs")
asked = parser.parse_args()
if unknown := set(asked.parts) - set(PARTS):
    parser.error(f"there is no part {unknown.pop()}")

working = {name: found for name in BACKENDS if not isinstance(found := probe(name), str)}
print(*(f"{name}: {backend.description}" for name, backend in working.items()), sep="\n")
print(f"One pass takes {one_pass() * 1e9:.2f} ms.")
missed = []
for part in asked.parts or [one for one in PARTS if one != "gpu" or "cuda" in working]:
    module = import_module(f"benchmarks.{part}")
    print(f"\n{module.__doc__.splitlines()[0]}")
    options = {"small": asked.small} if part == "gpu" else {}
    for row in module.run(asked.models, **options):
        print(row, flush=True)
        missed += [row.what.strip()] * int(row.missed)
print(f"\nMissed: {'; '.join(missed) or 'none'}.")
