"""The recovery study: bias, spread and coverage of each model on noisy curves."""

from functools import partial
from itertools import product
from typing import Any

import numpy as np

from gpukin.core.errors import InputError, blame
from gpukin.forward.kinetics import two_tissue
from gpukin.forward.noise import frame_noise
from gpukin.models.registry import MODELS, arguments_of, construct
from gpukin.simulate.recovery import coverage, recover
from gpukin.workflows.cluster import ClusterOptions, each
from gpukin.workflows.options import Stage
from gpukin.workflows.study_file import (
    RecoveryPart,
    StudyFile,
    Tables,
    TissuePart,
)


def recovery_study(file: StudyFile, options: ClusterOptions, stage: Stage) -> Tables:
    part = file.top(RecoveryPart, "scan", "tissue")
    end = file.recovery_scan()[0].end[-1]
    if not part.models:
        raise InputError(f"models: list some of {', '.join(MODELS)}.")
    if max(part.lengths or [0]) > end + 1e-6 or 0 < part.replicates < 10:
        raise InputError(
            f"lengths must be at most the scan's {end:g} min, and replicates 0 or from 10."
        )
    cells = list(product(part.models, part.lengths or [float(end)], part.noise or [0.1]))
    work = partial(_recovery_cell, file, part, options.backend)
    return {
        "recovery": [
            row for rows in each(work, cells, options, stage("Fitting", len(cells))) for row in rows
        ]
    }


def _recovery_cell(
    file: StudyFile, part: RecoveryPart, backend: str, cell: tuple[str, float, float]
) -> list[dict[str, Any]]:
    (name, length, level), own, (frames, blood) = (
        cell,
        file.part(TissuePart, "tissue"),
        file.recovery_scan(),
    )
    curve = two_tissue(frames, blood, own.K1, own.k2, own.k3, own.k4, own.vb)
    spread, kept = frame_noise(frames, curve, level), frames.within((0, length))
    reference = two_tissue(frames[kept], blood, own.reference_K1, own.reference_k2, vb=own.vb)
    trapped = own.k3 > 0 and own.k4 == 0
    needs = arguments_of(MODELS[name])
    with blame(f"{name} at {length:g} min"):
        model = construct(
            MODELS[name],
            frames=frames[kept],
            blood=blood,
            reference=None if "blood" in needs else reference,
            vb=own.vb,
            irreversible=trapped,
            k2prime=own.reference_k2,
            tstar=part.tstar if "tstar" in needs and needs["tstar"].default is not None else None,
            window=(part.tstar, length),
            task=(length / 2, length / 2 + 10),
        )
    truth = {
        "K1": own.K1,
        "R1": own.K1 / own.reference_K1,
        "gamma": 0.0,
        "Ki": own.K1 * own.k3 / (own.k2 + own.k3) * trapped,
    }
    if not trapped:
        truth["VT"] = own.K1 / own.k2 * (1 + (own.k3 and own.k3 / own.k4))
        truth["BPND"] = truth["VT"] * own.reference_k2 / own.reference_K1 - 1
        truth["SUVR"] = truth["BPND"] + 1
    shared = model, curve[kept], spread[kept], truth
    found = recover(*shared, part.curves, part.seed, backend)
    held = (
        coverage(*shared, part.coverage_curves, part.replicates, part.seed, backend)
        if part.replicates
        else {}
    )
    labels = {"model": name, "length": length, "noise": level}
    return [
        labels | {"parameter": k} | row | {"coverage_percent": held.get(k, np.nan)}
        for k, row in found.items()
    ]
