"""Other tools, each as a function from one curve to the model's main result."""

import warnings
from importlib.util import find_spec

import numpy as np

from gpukin.forward.curve import Curve


def peer(name, model):
    """The fastest other tool that is installed here, with its name; or None."""
    if name in ("mrtm", "mrtm2", "srtm", "srtm2", "logan-ref") and find_spec("niftypad"):
        return "NiftyPAD", _niftypad(name, model)
    if name == "basis-pursuit":
        return "scikit-learn", _lasso(model)
    return None


def _lasso(model):
    """The faster of its two cross-validated solvers here, which is also the exact one."""
    from sklearn.linear_model import LassoLarsCV
    from sklearn.model_selection import PredefinedSplit

    root, plasma = np.sqrt(model.weights), Curve.linear(model.blood.time, model.blood.plasma)
    columns = root[:, None] * (1 - model.vb) * plasma.convolved(model.frames, model.rates)
    length = np.linalg.norm(columns, axis=0)
    lasso = LassoLarsCV(
        fit_intercept=False, positive=True, cv=PredefinedSplit(np.arange(len(root)) % 5)
    )

    def fit(tac):
        with warnings.catch_warnings(action="ignore"):
            lasso.fit(columns / length, root * (tac - model.problem.offset))
        return np.sum(lasso.coef_ / length / model.rates)

    return fit


def _niftypad(name, model):
    from niftypad import basis, models

    frames, weights, k2p = model.frames, model.weights, getattr(model, "k2prime", 0) / 60
    dt = np.rint([frames.start * 60, frames.end * 60]).astype(int)
    areas = Curve.through_means(frames, model.reference).integral(np.arange(dt.max() + 1) / 60)
    reference = np.diff(areas) * 60
    if name.startswith("srtm"):
        w = weights if k2p else np.sqrt(weights)
        bases = basis.make_basis(reference, dt, [1e-4, 1e-2], 128, w=w, k2p=k2p or None)
        fit = models.srtmb_k2p_basis if k2p else models.srtmb_basis
        return lambda tac: fit(tac.copy(), bases)["bp"]
    fit = {"mrtm": models.mrtm, "mrtm2": models.mrtm_k2p, "logan-ref": models.logan_ref_k2p}[name]
    start = 60 * frames.start[np.argmax(weights > 0)]
    shared = (dt, reference, *[k2p] * bool(k2p), weights, start, None, False)
    return lambda tac: fit(tac.copy(), *shared)["bp"]
