"""Estimate k2' and t* from arrays, for those who build a model themselves."""

from collections.abc import Callable

from numpy.typing import ArrayLike

from gpukin.core.arrays import AnyArray
from gpukin.core.frames import Frames
from gpukin.core.input_function import InputFunction
from gpukin.forward.weights import Weights
from gpukin.models.arterial import BloodVolume
from gpukin.models.k2prime import fitted_k2prime
from gpukin.models.logan import Logan, LoganRef
from gpukin.models.model import Model
from gpukin.models.reference import ReferenceModel
from gpukin.models.srtm import SRTM
from gpukin.models.tstar import straight_from


def estimate_k2prime(
    frames: Frames,
    reference: ArrayLike,
    tacs: AnyArray,
    weights: Weights = "decay",
    model: Callable[[Frames, ArrayLike, Weights], ReferenceModel] = SRTM,
) -> float:
    """Estimate the reference region's efflux rate from a three-parameter fit of high binding.

    Parameters
    ----------
    frames : Frames
        The scan's timing.
    reference : array, shape (frames,)
        The reference region's curve.
    tacs : array, shape (..., frames)
        One high-binding curve, or all the curves of a scan; see `high_binding_curve`.
    weights : str or array, shape (frames,)
        As for any model.
    model : {SRTM, MRTM}
        Use the one whose two-parameter form will be given the result.

    Returns
    -------
    float
        k2', per minute.
    """
    return fitted_k2prime(model(frames, reference, weights), tacs)


def estimate_tstar(
    frames: Frames,
    source: ArrayLike | InputFunction,
    tacs: AnyArray,
    k2prime: float | None = None,
    *,
    model: type[Model] | None = None,
    vb: BloodVolume = None,
) -> float:
    """Find the earliest t* from which every point of a graphical plot is within 10% of its line.

    Parameters
    ----------
    frames : Frames
        The scan's timing.
    source : InputFunction or array, shape (frames,)
        The blood, or the reference region's curve.
    tacs : array, shape (..., frames)
        One high-binding curve, or all the curves of a scan; see `high_binding_curve`.
    k2prime : float, optional
        The reference region's efflux rate per minute, if `source` is its curve.
    model : type, optional
        The model whose plot is used, such as `Patlak`. By default it is Logan's.
    vb : float, optional
        The blood volume fraction, as for the arterial models.

    Returns
    -------
    float
        t*, in minutes.
    """
    kind = model or (Logan if isinstance(source, InputFunction) else LoganRef)
    offered = {"k2prime": k2prime, "vb": vb, "blood" if kind.needs_blood else "reference": source}
    arguments = {name: value for name, value in offered.items() if name in kind.arguments()}
    return straight_from(kind, {"frames": frames, **arguments}, tacs)
