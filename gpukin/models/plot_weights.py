"""The setting that weights the regression of a graphical plot."""

from typing import Any

from gpukin.models.model import setting


def weighted_setting() -> Any:
    """Declare `weighted`. The textbook's plots are unweighted, so it is off by default."""
    return setting("Weight a Logan or Patlak plot by the frames' weights.", default=False)
