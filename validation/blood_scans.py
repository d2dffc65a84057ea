"""Varied scans with blood, sound or with one fault, made without any of gpukin's own models."""

import json
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy.signal import lfilter

STEP = 1 / 120  # minutes
TIME = np.arange(0, 125, STEP)
HALF_LIVES = {"C11": 20.36, "F18": 109.77, "O15": 2.04}
SCHEDULES = [  # as (count, seconds)
    [(6, 10), (6, 30), (6, 60), (4, 150), (14, 300)],
    [(6, 30), (3, 60), (2, 120), (16, 300)],
    [(8, 15), (3, 60), (5, 120), (5, 300), (5, 600)],
    [(3, 20), (3, 60), (3, 120), (10, 300)],
    [(4, 60), (3, 120), (8, 300), (4, 600)],
]
WATER_SCHEDULES = [[(12, 5), (6, 10)], [(1, 10), (8, 5), (4, 10), (2, 15), (3, 20), (6, 30)]]
LATE_SAMPLES = [240, 300, 450, 600, 900, 1200, 1800, 2700, 3600, 4500, 5400]  # seconds
SAMPLINGS = {
    "autosampler": [*range(0, 300, 1), *LATE_SAMPLES[1:]],
    "dense": [*range(0, 130, 10), 150, 180, *LATE_SAMPLES],
    "manual": [*range(15, 165, 15), 180, 300, 600, 900, 1800, 2700, 3600, 5400],
    "sparse": [0, 20, 40, 60, 80, 100, 120, 180, 300, 600, 1200, 2400, 3600, 5400],
}
SOUND = (
    *("C-11", "F-18", "FDG", "late FDG", "water"),
    *("infusion", "slow injection", "displacement", "fraction to 60 min"),
    *("fast-clearing C-11", "trapped C-11"),
    *("FDG with k4", "FDG in long frames"),
)
TISSUE_FAULTS = (
    "C-11 tissue decayed",
    "C-11 tissue twice",
    "FDG tissue decayed",
    "FDG tissue twice",
)
FAULTS = (
    *("uncorrected C-11", "uncorrected F-18", "uncorrected water", "corrected twice"),
    *("uncorrected FDG", "missed peak", "missed rise", "fraction ends early"),
    *("other injection", "late clock", "late first sample"),
    *TISSUE_FAULTS,
)


@dataclass(frozen=True)
class Simulated:
    """A scan's tables. `blood` has any fault, and `sound_blood` is the same without it."""

    nuclide: str
    is_trapped: bool
    tacs: dict
    blood: dict
    sound_blood: dict

    def save(self, folder, sound=False):
        """Write the files, and give the table of curves and the table of blood."""
        folder = Path(folder)
        tacs, blood = folder / "sub-01_tacs.tsv", folder / "sub-01_recording-manual_blood.tsv"
        _save_table(tacs, self.tacs)
        _save_table(blood, self.sound_blood if sound else self.blood)
        fields = {"TracerRadionuclide": self.nuclide, "Units": "kBq/mL"}
        tacs.with_suffix(".json").write_text(json.dumps(fields))
        units = {name: {"Units": "kBq/mL"} for name in self.blood if "radioactivity" in name}
        blood.with_suffix(".json").write_text(json.dumps(units))
        return tacs, blood


def simulate(kind, seed):
    """A scan of one of the kinds in `SOUND` or `FAULTS`. All else is drawn from the seed."""
    rng = np.random.default_rng([*kind.encode(), seed])
    nuclide = "O15" if "water" in kind else "F18" if "F-18" in kind or "FDG" in kind else "C11"
    is_trapped = "FDG" in kind or "trapped" in kind
    length = rng.uniform(1, 3) if kind == "slow injection" else rng.uniform(0.1, 0.7)
    is_infused = kind == "infusion" or (kind == "displacement" and rng.random() < 0.5)
    fraction = np.ones_like(TIME) if "FDG" in kind or "water" in kind else _fraction(rng)
    parent, plasma = _plasma(rng, kind, length, fraction, nuclide, is_infused)
    whole = plasma * rng.uniform(0.6, 1.1)
    tacs = _tacs(rng, kind, nuclide, parent, whole)
    if kind == "other injection":
        length = rng.uniform(2, 4)
        _, other = _plasma(rng, kind, length, fraction, nuclide, is_infused)
        sound = _samples(rng, nuclide, plasma, whole, fraction)
        faulty = _samples(rng, nuclide, other, other * whole.max() / plasma.max(), fraction)
        return Simulated(nuclide, is_trapped, tacs, faulty, sound)
    sound = _samples(rng, nuclide, plasma, whole, fraction)
    scan = Simulated(nuclide, is_trapped, tacs, sound, sound)
    return replace(scan, blood=_spoiled(rng, kind, sound, HALF_LIVES[nuclide]))


def _washed_out(curve, rate):
    """The curve convolved with exp(-rate t)."""
    kept = np.exp(-rate * STEP)
    return lfilter([STEP / 2, kept * STEP / 2], [1, -kept], curve)


def _fraction(rng):
    floor, half = rng.uniform(0.03, 0.4), rng.uniform(8, 40)
    if rng.random() < 0.5:
        return floor + (1 - floor) / (1 + (TIME / half) ** rng.uniform(1, 2.5))
    return (1 - floor) * 0.5 ** (TIME / half) + floor * np.exp(-rng.uniform(0, 0.01) * TIME)


def _plasma(rng, kind, length, fraction, nuclide, is_infused):
    """Parent and total plasma, as the tissue sees them."""
    arrival = rng.uniform(0.5, 0.7) if rng.random() < 0.5 else rng.uniform(0.2, 0.5)
    given = ((arrival < TIME) & (arrival + length > TIME)) / length
    if is_infused:
        given = given + (arrival < TIME) / rng.uniform(50, 150)
    given = _washed_out(given, rng.uniform(8, 20))
    if nuclide == "O15":
        terms = [(1, rng.uniform(3, 6)), (rng.uniform(0.1, 0.2), rng.uniform(0.05, 0.3))]
    else:
        slowest = rng.uniform(0.005, 0.02) if nuclide == "F18" else rng.uniform(-0.004, 0.02)
        if kind in ("fast-clearing C-11", "trapped C-11"):
            slowest = rng.uniform(0.01, 0.04)
        terms = [(1, rng.uniform(2, 6)), (rng.uniform(0.05, 0.2), rng.uniform(0.1, 0.5))]
        terms.append((rng.uniform(0.02, 0.12), slowest))
    plasma = sum(share * _washed_out(given, rate) for share, rate in terms)
    plasma *= 60 / plasma.max()
    return plasma * fraction, plasma


def _tissue(rng, kind, parent):
    """Six regions, without their blood volume."""
    k1 = rng.uniform(0.08, 0.5)
    k2 = k1 / rng.uniform(0.5, 4)
    k4 = rng.uniform(0.02, 0.15)
    binding = rng.choice([0, 1, 3])
    onset, extra = rng.uniform(25, 50), rng.uniform(0.01, 0.05)
    for share in np.linspace(0.1, 1, 6):
        flow = rng.uniform(0.7, 1.2)
        if "water" in kind:
            yield (0.2 + 0.5 * share) * _washed_out(parent, (0.2 + 0.5 * share) / 0.9)
            continue
        if "FDG" in kind or "trapped" in kind:
            rates = 0.1 * flow, 0.13, 0.02 + 0.06 * share, k4 / 10 if "k4" in kind else 0
        else:
            rates = k1 * flow, k2 * flow, binding * share * k4 + 1e-6, k4
        curve = _two_tissues(parent, *rates)
        if kind == "displacement":
            curve = curve * (0.4 + 0.6 * np.exp(-extra * share * np.maximum(TIME - onset, 0)))
        yield curve


def _two_tissues(parent, k1, k2, k3, k4):
    slow, fast = np.sort(np.roots([1, -(k2 + k3 + k4), k2 * k4]))
    share = (k3 + k4 - slow) / (fast - slow)
    return k1 * (share * _washed_out(parent, slow) + (1 - share) * _washed_out(parent, fast))


def _tacs(rng, kind, nuclide, parent, whole):
    schedules = WATER_SCHEDULES if nuclide == "O15" else SCHEDULES
    blocks = schedules[rng.integers(len(schedules))]
    duration = np.concatenate([np.full(count, seconds / 60) for count, seconds in blocks])
    end = np.cumsum(duration)
    if kind == "late FDG":
        end, duration = 30 + 5.0 * np.arange(1, 9), np.full(8, 5.0)
    if "long frames" in kind:
        end, duration = 5.0 * np.arange(1, 13), np.full(12, 5.0)
    start = end - duration
    vb, level = rng.uniform(0.02, 0.07), rng.choice([0.003, 0.01, 0.03, 0.08])
    counts = duration * 0.5 ** ((start + end) / 2 / HALF_LIVES[nuclide])
    tacs = {"frame_start": start * 60, "frame_end": end * 60}
    for region, tissue in enumerate(_tissue(rng, kind, parent)):
        area = np.cumsum((1 - vb) * tissue + vb * whole) * STEP
        curve = (np.interp(end, TIME, area) - np.interp(start, TIME, area)) / duration
        spread = level * np.sqrt(curve * curve.mean() * np.median(counts) / counts)
        tacs[f"region{region}"] = curve + spread * rng.standard_normal(len(curve))
    common = 1 + 0.3 * level * rng.standard_normal(len(end))  # as from motion or scatter
    if kind in TISSUE_FAULTS:
        common *= 2 ** ((start + end) / 2 / HALF_LIVES[nuclide] * (1 if "twice" in kind else -1))
    return {name: one * common if "region" in name else one for name, one in tacs.items()}


def _samples(rng, nuclide, plasma, whole, fraction):
    """The blood as it is measured: delayed, dispersed, sampled and noisy."""
    names = list(SAMPLINGS)[: 2 if nuclide == "O15" else None]
    seconds = np.array(SAMPLINGS[rng.choice(names)], float)
    if nuclide == "O15":
        seconds = seconds[seconds <= 450]
    time = seconds / 60
    arrival = TIME[np.argmax(plasma > 0)]
    delay = rng.uniform(-0.5, min(0.5, arrival - 0.05))
    dispersion = rng.uniform(0.5, 8) / 60
    delay = max(delay, dispersion - 0.5)  # the two together keep the blood within 30 s
    level = rng.choice([0.01, 0.03, 0.06])
    table = {"time": seconds}
    for name, curve in (("plasma", plasma), ("whole_blood", whole)):
        seen = np.interp(time + delay, TIME, _washed_out(curve, 1 / dispersion) / dispersion)
        table[f"{name}_radioactivity"] = seen * (1 + level * rng.standard_normal(len(time)))
    if fraction[-1] < 1:
        noisy = np.interp(time, TIME, fraction) * (1 + level * rng.standard_normal(len(time)))
        is_assayed = np.isin(seconds, [120, 300, 600, 900, 1200, 1800, 2400, 2700, 3600, 5400])
        table["metabolite_parent_fraction"] = np.where(is_assayed, np.minimum(noisy, 1), np.nan)
    return table


def _spoiled(rng, kind, blood, half_life):
    seconds, plasma = blood["time"], blood["plasma_radioactivity"]
    peak = seconds[np.argmax(plasma)]
    if "corrected" in kind:
        factor = 2 ** (seconds / 60 / half_life * (1 if "twice" in kind else -1))
        return {name: one * factor if "radio" in name else one for name, one in blood.items()}
    if "fraction" in kind:
        last = 3600 if kind in SOUND else rng.choice([600, 1200, 1800])
        name = "metabolite_parent_fraction"
        return blood | {name: np.where(seconds <= last, blood[name], np.nan)}
    if kind == "late clock":
        return blood | {"time": seconds + rng.uniform(45, 80)}
    if kind == "missed peak":
        last = seconds[np.argmax(plasma > rng.uniform(0.3, 0.9) * plasma.max())]
        kept = (seconds <= last) | (seconds >= peak + rng.uniform(45, 150))
    elif kind == "late first sample":
        kept = seconds >= rng.choice([60, 90, 120, 180])
    elif kind == "missed rise":
        kept = seconds >= seconds[np.argmax(plasma > rng.uniform(0.5, 0.9) * plasma.max())]
    else:
        return blood
    return {name: one[kept] for name, one in blood.items()}


def _save_table(path, columns):
    rows = np.column_stack(list(columns.values()))
    lines = ["\t".join(columns), *("\t".join(f"{one:.7g}" for one in row) for row in rows)]
    path.write_text("\n".join(lines).replace("nan", "n/a") + "\n")
