"""How often the checks `timing` and `jump` stop sound scans, and how often they stop faulty ones.

The scans are drawn first, from a seed, over tracers, injections, schedules, numbers of regions
and levels of noise. Run it as `python -m validation.scan_checks [SCANS] [SEED]`.
"""

import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from gpukin import Frames
from gpukin.core.arrays import Array
from gpukin.scan.checks.jumps import find_jumps
from gpukin.scan.checks.of_curves import disorder_of, shift_of
from gpukin.scan.checks.tissue import Tissue

Random = np.random.Generator
NOISE = (0.0, 0.02, 0.05, 0.1, 0.2)
"""The standard deviation of one region in a typical frame, as a share of its mean."""
REGIONS = (1, 3, 12, 60)
STEP = 1 / 60  # minutes, of the simulation
SCHEDULES = (
    ((6, 10), (6, 30), (6, 60), (4, 150), (14, 300)),
    ((6, 30), (3, 60), (2, 120), (22, 300)),
    ((12, 5), (6, 20), (7, 60), (5, 240), (6, 600)),
    ((4, 60), (3, 120), (3, 300), (20, 120)),
    ((2, 60), (2, 120), (4, 240), (6, 600)),
    ((90, 60),),
)
WATER_SCHEDULES = (((60, 2),), ((14, 5), (3, 10), (3, 20), (4, 30)), ((12, 10), (8, 30)))


@dataclass(frozen=True)
class Table:
    frames: Frames
    curves: Array


def timed(blocks: tuple[tuple[int, int], ...], half_life: float, start: float = 0) -> Frames:
    duration = np.concatenate([np.full(count, seconds / 60) for count, seconds in blocks])
    return Frames(start + np.cumsum(duration) - duration, duration, half_life)


def convolved(one: Array, other: Array) -> Array:
    size = 2 ** int(np.log2(2 * one.shape[-1]) + 1)
    product = np.fft.rfft(one, size) * np.fft.rfft(other, size)
    return STEP * np.fft.irfft(product, size)[..., : one.shape[-1]]


def sound(kind: str, regions: int, rng: Random) -> Table:
    """Noise-free curves, from impulse responses that share no code with the models."""
    half_life = {"water": 2.037, "F-18 trapped": 109.77}.get(kind, rng.choice([20.36, 109.77]))
    blocks = SCHEDULES[rng.integers(len(SCHEDULES))]
    start = 0.0
    if kind == "water":
        blocks = WATER_SCHEDULES[rng.integers(len(WATER_SCHEDULES))]
    elif kind == "356 frames":
        blocks = ((356, 16),)
    elif kind == "5-min frames":
        blocks = ((18, 300),)
    elif kind == "late":
        blocks, start = ((rng.choice([4, 6, 12]), 300),), rng.uniform(30, 70)
    elif kind == "first frame late":
        start = rng.uniform(0.1, 1.5)
    elif kind == "frames before injection":
        blocks, start = ((3, 20), *blocks), -1.0
    frames = timed(blocks, half_life, start)
    if kind == "gap":
        first = rng.uniform(10, 50)
        frames = frames[(frames.mid < first) | (frames.mid > first + rng.uniform(5, 25))]

    time = np.arange(0, frames.end[-1] + 1, STEP)
    since = np.maximum(time - rng.uniform(0.05, 0.6), 0)
    sharpness = rng.uniform(3, 10)
    tail = rng.uniform(0.1, 0.5) * np.exp(-rng.uniform(0.1, 0.4) * since)
    tail += rng.uniform(0.03, 0.3) * np.exp(-rng.uniform(0.005, 0.03) * since)
    plasma = sharpness**2 * since * np.exp(-sharpness * since) - tail * np.expm1(-5 * since)
    if kind == "slow injection":
        plasma = convolved(plasma, time < rng.uniform(1, 10))
    elif kind == "bolus and infusion":
        plasma = plasma + STEP * np.cumsum(plasma) / rng.uniform(30, 110)

    def varied(low: float, high: float) -> Array:
        typical = np.exp(rng.uniform(np.log(low), np.log(high)))
        return typical * np.exp(0.3 * rng.standard_normal((regions, 1)))

    if kind == "water":
        delivery = varied(0.2, 1)
        response = delivery * np.exp(-delivery / 0.9 * time)
    elif kind == "F-18 trapped":
        trapped = varied(0.1, 0.4)
        response = varied(0.03, 0.15) * (trapped + np.exp(-varied(0.1, 0.4) * time))
    else:
        slow = varied(0.1, 1) * np.exp(-varied(0.01, 0.06) * time)
        response = varied(0.03, 0.4) * (slow + np.exp(-varied(0.05, 0.5) * time))
    tissue = convolved(response, plasma)
    if kind in ("release", "displacement"):
        # Binding is lost with a time constant of minutes. The first of several regions has none.
        lost = rng.uniform(0.3, 1, (regions, 1)) * (0.15 if kind == "release" else 0.7)
        lost[0] *= regions == 1
        tissue *= 1 + lost * np.expm1(
            -np.maximum(time - rng.uniform(30, 50), 0) / rng.uniform(4, 15)
        )
    areas = STEP * np.cumsum(tissue + varied(0.02, 0.06) * plasma, axis=1)
    at_end, at_start = (
        areas[:, np.round(np.maximum(edge, 0) / STEP).astype(int)]
        for edge in (frames.end, frames.start)
    )
    return Table(frames, (at_end - at_start) / frames.duration)


def noisy(table: Table, level: float, rng: Random) -> Table:
    """Noise by counting statistics or by duration alone, a fifth of it common to all regions."""
    frames, curves = table.frames, table.curves
    mean = curves.mean(axis=1, keepdims=True)
    counts = np.maximum(curves / mean, 0.02) ** rng.choice([0, 1])
    spread = np.sqrt(counts * 2 ** (frames.mid / frames.half_life) / frames.duration)
    draws = rng.standard_normal(curves.shape) + 0.2 * rng.standard_normal(len(frames))
    return Table(frames, curves + level * mean * spread / np.median(spread) * draws)


def scaled(factor: float, count: int | None) -> Callable[[Table, Random], Table]:
    """A fault that multiplies some frames, or all from one on, in the last two thirds."""

    def spoil(table: Table, rng: Random) -> Table:
        first = rng.integers(len(table.frames) // 3, len(table.frames) - 1)
        curves = table.curves.copy()
        curves[:, first : count and first + count] *= factor
        return replace(table, curves=curves)

    return spoil


def later_shuffled(table: Table, rng: Random) -> Table:
    earlier, later = np.array_split(table.curves, 2, axis=1)
    return replace(table, curves=np.hstack([earlier, rng.permutation(later, axis=1)]))


def sorted_as_text(table: Table, rng: Random) -> Table:
    """As files whose numbers have no leading zeros: 1, 10, 11, and so on."""
    numbers = np.arange(1, len(table.frames) + 1)
    return replace(table, curves=table.curves[:, np.argsort(numbers.astype(str))])


def from_zero(earliest: float, latest: float) -> Callable[[Table, Random], Table]:
    """A fault that times a scan from 0, though it starts between these minutes."""

    def spoil(table: Table, rng: Random) -> Table:
        late = table.frames.start >= rng.uniform(earliest, latest)
        frames = table.frames[late]
        relabelled = Frames(frames.start - frames.start[0], frames.duration, frames.half_life)
        return Table(relabelled, table.curves[:, late])

    return spoil


SOUND = (
    *("bolus", "F-18 trapped", "water", "bolus and infusion", "slow injection"),
    *("frames before injection", "first frame late", "late", "356 frames", "5-min frames"),
    *("gap", "release", "displacement"),
)
FAULTS: dict[str, Callable[[Table, Random], Table]] = {
    "reversed": lambda table, _: replace(table, curves=table.curves[:, ::-1]),
    "shuffled": lambda table, rng: replace(table, curves=rng.permutation(table.curves, axis=1)),
    "later half shuffled": later_shuffled,
    "sorted as text": sorted_as_text,
    "5 to 20 min late, timed from 0": from_zero(5, 20),
    "20 to 50 min late, timed from 0": from_zero(20, 50),
    "step to 0.5": scaled(0.5, None),
    "step to 0.75": scaled(0.75, None),
    "step to 0.9": scaled(0.9, None),
    "step to 1.15": scaled(1.15, None),
    "step to 2": scaled(2, None),
    "one frame empty": scaled(0, 1),
    "one frame halved": scaled(0.5, 1),
    "one frame doubled": scaled(2, 1),
    "five frames halved": scaled(0.5, 5),
}
SPOILED = ("bolus", "F-18 trapped", "bolus and infusion", "slow injection", "356 frames", "water")


def drawn(count: int, seed: int) -> Iterator[tuple[str, float, Table]]:
    """`count` scans of each kind, sound or faulty, at each level of noise."""
    rng = np.random.default_rng(seed)
    for kind in (*SOUND, *FAULTS):
        for i in range(count):
            choices = SPOILED[:-1] if kind.endswith("timed from 0") else SPOILED
            basis = kind if kind in SOUND else choices[rng.integers(len(choices))]
            clean = sound(basis, REGIONS[i % len(REGIONS)], rng)
            for level in NOISE:
                table = noisy(clean, level, rng)
                yield kind, level, FAULTS[kind](table, rng) if kind in FAULTS else table


def verdict(table: Table) -> str | None:
    """The check that would stop a model that fits every frame."""
    tissue = Tissue.from_curves(table.frames, table.curves)
    if tissue is None:
        return None
    if disorder_of(tissue) or shift_of(tissue):
        return "timing"
    return "jump" if find_jumps(tissue) else None


def main(count: int = 100, seed: int = 1) -> None:
    scans = list(drawn(count, seed))
    stopped = defaultdict(list)
    for kind, level, table in scans:
        stopped[kind, level, len(table.curves) > 3].append(verdict(table) is not None)
    print("Percent stopped, of tables with 1 or 3 regions / with 12 or 60\n")
    print("| Scans |", " | ".join(f"Noise {level:.0%}" for level in NOISE), "|")
    print("|---" * (len(NOISE) + 1) + "|")
    for kind in (*SOUND, *FAULTS):
        cells = [
            " / ".join(f"{100 * np.mean(stopped[kind, level, many]):.0f}" for many in (False, True))
            for level in NOISE
        ]
        print(f"| {'Sound' if kind in SOUND else 'Faulty'}: {kind} |", " | ".join(cells), "|")
    alarms = np.concatenate([found for key, found in stopped.items() if key[0] in SOUND])
    print(f"\nFalse alarms: {alarms.sum()} of {alarms.size} sound scans.")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
