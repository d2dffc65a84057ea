"""The recovery study: bias, spread and coverage of each model on noisy curves."""

from functools import partial
from itertools import product
from typing import Any

import numpy as np

from gpukin.analysis.simulation_file import RecoveryPart, Share, StudyFile, Tables, TissuePart
from gpukin.core.errors import InputError, blame
from gpukin.core.frames import Frames
from gpukin.core.input_function import InputFunction
from gpukin.core.progress import Stage
from gpukin.forward.kinetics import two_tissue
from gpukin.forward.noise import frame_noise
from gpukin.models.model import Model
from gpukin.models.registry import MODELS, construct, find_model
from gpukin.simulate.recovery import coverage, recover


def recovery_study(file: StudyFile, backend: str, share: Share, stage: Stage) -> Tables:
    """A row for each model, scan length, noise level and parameter."""
    part = file.top(RecoveryPart, "scan", "tissue")
    end = float(file.recovery_scan()[0].end[-1])
    if not part.models:
        raise InputError(f"models: list some of {', '.join(MODELS)}.")
    with blame("models"):
        for name in part.models:
            find_model(name)
    lengths = part.lengths or [end]
    if max(lengths) > end + 1e-6 or 0 < part.replicates < 10:
        raise InputError(
            f"lengths must be at most the scan's {end:g} min, and replicates 0 or from 10."
        )
    cells = list(product(map(str.lower, part.models), lengths, part.noise))
    results = share(partial(_cell, file, part, backend), cells, stage("Fitting", len(cells)))
    return {"recovery": [row for rows in results for row in rows]}


def _cell(
    file: StudyFile, part: RecoveryPart, backend: str, cell: tuple[str, float, float]
) -> list[dict[str, Any]]:
    name, length, level = cell
    tissue = file.part(TissuePart, "tissue")
    frames, blood = file.recovery_scan()
    curve = two_tissue(frames, blood, tissue.K1, tissue.k2, tissue.k3, tissue.k4, tissue.vb)
    spread, kept = frame_noise(frames, curve, level), frames.within((0, length))
    with blame(f"{name} at {length:g} min"):
        model = _model(find_model(name), frames[kept], blood, tissue, part.tstar, length)
    problem = model, curve[kept], spread[kept], _truth(tissue)
    found = recover(*problem, part.curves, part.seed, backend)
    covered = {}
    if part.replicates:
        covered = coverage(*problem, part.coverage_curves, part.replicates, part.seed, backend)
    labels = {"model": name, "length": length, "noise": level}
    return [
        labels
        | {"parameter": parameter}
        | row
        | {"coverage_percent": covered.get(parameter, np.nan)}
        for parameter, row in found.items()
    ]


def _is_trapped(tissue: TissuePart) -> bool:
    return tissue.k3 > 0 and tissue.k4 == 0


def _model(
    kind: type[Model],
    frames: Frames,
    blood: InputFunction,
    tissue: TissuePart,
    tstar: float,
    length: float,
) -> Model:
    """The model, with the true value of any setting that a scan would have to give."""
    reference = two_tissue(frames, blood, tissue.reference_K1, tissue.reference_k2, vb=tissue.vb)
    needs_tstar = "tstar" in kind.settings() and kind.settings()["tstar"].required
    return construct(
        kind,
        frames=frames,
        blood=blood,
        reference=None if kind.needs_blood else reference,
        vb=tissue.vb,
        irreversible=_is_trapped(tissue),
        k2prime=tissue.reference_k2,
        tstar=tstar if needs_tstar else None,
        window=(tstar, length),
        task=(length / 2, length / 2 + 10),
    )


def _truth(tissue: TissuePart) -> dict[str, float]:
    truth = {"K1": tissue.K1, "R1": tissue.K1 / tissue.reference_K1, "gamma": 0.0}
    if _is_trapped(tissue):
        influx = tissue.K1 * tissue.k3 / (tissue.k2 + tissue.k3)
        return truth | {"Ki": influx, "Kref": influx * tissue.reference_k2 / tissue.reference_K1}
    vt = tissue.K1 / tissue.k2 * (1 + (tissue.k3 / tissue.k4 if tissue.k3 else 0))
    bpnd = vt * tissue.reference_k2 / tissue.reference_K1 - 1
    return truth | {"Ki": 0.0, "Kref": 0.0, "VT": vt, "BPND": bpnd, "SUVR": bpnd + 1}
