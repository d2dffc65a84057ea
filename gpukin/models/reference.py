"""What the reference-tissue models share."""

from dataclasses import field

from gpukin.core.arrays import AnyArray
from gpukin.core.errors import InputError
from gpukin.core.frames import Frames
from gpukin.forward.weights import per_frame
from gpukin.models.model import Model


class ReferenceModel(Model):
    """A model whose input is the measured curve of a region without specific binding.

    Parameters
    ----------
    frames : Frames
        The scan's timing.
    reference : array, shape (frames,)
        The reference region's mean in each frame, in the units of the curves to be fitted.
    weights : {"decay", "duration", "uniform"} or array, shape (frames,), optional
        The frames' inverse variances, up to a common factor. The default is `decay`, unless the
        model says otherwise. A frame of weight 0 is not fitted, but still enters integrals.
    """

    needs_blood = False

    frames: Frames = field(kw_only=False)
    reference: AnyArray = field(kw_only=False)
    weights: AnyArray = field(default=None, kw_only=False)

    def _read_input(self) -> None:
        self.reference = per_frame(self.frames, self.reference, "the reference curve")
        if not self.reference @ self.frames.duration > 0:
            raise InputError("the reference curve has no activity: its area is not positive.")
        self._input_means = self.reference
