"""The detectors on variants of gpukin's own phantom, which rsd-joint was not developed on.

`python -m validation.held_out` prints the table.
"""

from dataclasses import replace

import numpy as np

from gpukin.forward.kinetics import Competition, bolus
from gpukin.simulate.anatomy import REGIONS, brain
from gpukin.simulate.phantom import Phantom, schedule
from gpukin.simulate.sensitivity import core_of, sensitivities, statistics


def anatomy(shape, delivery=1.0, binding=1.0, in_reference=0.0):
    def changed(one):
        bpnd = in_reference if one.role == "reference" else binding * one.BPND
        return replace(one, K1=delivery * one.K1, k2=delivery * one.k2, BPND=bpnd)

    return replace(brain(shape), regions=tuple(map(changed, REGIONS)))


PHANTOMS = {
    "Parkinson-like, faster binding": Phantom(
        anatomy((84, 96, 60), delivery=0.85, binding=1.1),
        schedule((4, 45), (7, 120), (20, 180), (2, 300)),
        kinetics=Competition(kon=0.035, koff=0.13, kon_da=0.003, koff_da=2.5, peak=7),
        task=((38, 48),),
        parkinson=True,
        blur=5.5,
        correlation=4,
        subject=21,
    ),
    "Infusion, two-tissue reference": Phantom(
        anatomy((90, 100, 66), delivery=1.1, binding=0.9, in_reference=0.08),
        schedule((10, 30), (5, 120), (25, 180)),
        bolus(kbol=80),
        Competition(kon=0.03, koff=0.11, peak=5),
        task=((42, 54),),
        noise=0.025,
        blur=4.5,
        subject=22,
    ),
    "Fluorine-18, two blocks": Phantom(
        anatomy((78, 88, 56), delivery=1.2, binding=1.5),
        schedule((5, 60), (5, 120), (24, 240), half_life=109.77),
        kinetics=Competition(koff=0.085, peak=9),
        task=((47, 52), (53, 59)),
        noise=0.08,
        blur=6,
        correlation=3,
        subject=23,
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


if __name__ == "__main__":
    print_sensitivity()
