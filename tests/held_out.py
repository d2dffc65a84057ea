"""The detectors on phantoms that rsd-joint was not developed on, and the calibration of their p.

`python -m tests.held_out sensitivity` and `python -m tests.held_out p` print the tables.
"""

import sys
from dataclasses import replace

import numpy as np

from gpukin import LpNtPET
from gpukin.forward.kinetics import Competition, bolus
from gpukin.release.denoise import Denoiser
from gpukin.release.detect import METHODS, Detector
from gpukin.release.rsd import RSD
from gpukin.simulate.anatomy import REGIONS, brain
from gpukin.simulate.detection import core_of, sensitivities, statistics
from gpukin.simulate.phantom import Phantom, schedule


def anatomy(shape, delivery=1.0, binding=1.0, in_reference=0.0):
    def changed(one):
        bpnd = in_reference if one.role == "reference" else binding * one.BPND
        return replace(one, K1=delivery * one.K1, k2=delivery * one.k2, BPND=bpnd)

    return replace(brain(shape), regions=tuple(map(changed, REGIONS)))


PHANTOMS = {
    "Parkinson-like, faster binding": Phantom(
        anatomy((80, 90, 52), delivery=0.75),
        schedule((8, 30), (6, 60), (16, 150), (8, 300)),
        kinetics=Competition(kon=0.04, koff=0.16, kon_da=0.002, koff_da=2, peak=8),
        task=((40, 50),),
        parkinson=True,
        blur=6,
        correlation=4.5,
        subject=7,
    ),
    "Infusion, two-tissue reference": Phantom(
        anatomy((96, 108, 78), binding=0.85, in_reference=0.05),
        schedule((6, 30), (3, 60), (2, 120), (16, 300)),
        bolus(kbol=105),
        Competition(kon=0.02, koff=0.08, peak=4),
        task=((45, 55),),
        subject=3,
    ),
    "Fluorine-18, two blocks": Phantom(
        anatomy((76, 86, 62), delivery=1.3, binding=1.3),
        schedule((6, 60), (38, 180), half_life=109.77),
        kinetics=Competition(peak=10),
        task=((50, 55), (56, 61)),
        noise=0.06,
        blur=4,
        correlation=2.5,
        subject=11,
    ),
}


def print_sensitivity(scans=50):
    methods = ["rsd-hybrid", "rsd-joint"]
    for name, phantom in PHANTOMS.items():
        phantom = replace(phantom, whole=False)
        rest = statistics(phantom, methods, range(scans), seed=100)
        for i, (extent, rise) in enumerate((("localized", 150), ("full", 100))):
            one = replace(phantom, extent=extent, rise=rise)
            found = statistics(one, methods, range(scans), seed=101 + i)
            results, voxels = sensitivities(one, found, rest, methods), one.released[core_of(one)]
            cells = []
            for threshold in ("no-release", "control"):
                old, new = (results[threshold, method] for method in methods)
                error = np.std(new.resampled - old.resampled)
                cells.append(
                    f"{old.value:.0f}, {new.value:.0f} ({new.value - old.value:+.0f} ± {error:.0f})"
                )
            for part in (rest, found):
                cells.append(", ".join(f"{np.nanmean(part[m][:, voxels]):.2f}" for m in methods))
            drop = one.drop[core_of(one)][voxels].mean()
            print(f"| {name} | {extent}", *cells, f"{drop:.2f}", sep=" | ", end=" |\n", flush=True)


def share_significant(phantom, method, scans, denoise=True):
    """Of the releasing voxels, or with no release of the whole striatum."""
    phantom = replace(phantom, whole=False)
    mask = phantom.anatomy.having("target", "control")[phantom.box]
    denoiser, shares = Denoiser(phantom.anatomy.voxel_size) if denoise else None, []
    for number in range(scans):
        image, reference = phantom.scan(200, number)
        rsd = RSD(LpNtPET(phantom.frames, reference, task=phantom.task))
        p = Detector(rsd, method, denoiser).detect(image, mask, number).maps["p"]
        shares.append(
            np.mean(p[phantom.released[mask] if phantom.extent != "none" else ...] < 0.05)
        )
    return 100 * np.mean(shares), 100 * np.std(shares) / np.sqrt(scans)


def print_p(methods, scans=16):
    coarse = Phantom(brain((72, 80, 52)))
    conditions = {"noise 0.03": coarse, "noise 0.15": replace(coarse, noise=0.15, rise=400)}
    conditions["Parkinson-like"] = PHANTOMS["Parkinson-like, faster binding"]
    for method in methods or METHODS:
        cells = []
        for phantom in conditions.values():
            rate, error = share_significant(phantom, method, scans)
            power, _ = share_significant(replace(phantom, extent="mid"), method, scans // 3)
            cells.append(f"{rate:.1f} ± {error:.1f}% ({power:.0f}%)")
        print(f"| {method}", *cells, sep=" | ", end=" |\n", flush=True)


if __name__ == "__main__":
    print_sensitivity() if sys.argv[1] == "sensitivity" else print_p(sys.argv[2:])
