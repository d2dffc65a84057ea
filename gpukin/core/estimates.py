"""The result of fitting a model."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from gpukin.core.arrays import AnyArray, device_of
from gpukin.core.errors import suggest


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Mapping[str, AnyArray]):
    """The result of a model's `fit`, which maps each parameter's name to its estimates.

    For example, ``fit["BPND"]`` has one value per curve: its shape is that of the curves without
    their last axis. Rate constants are per minute.

    Attributes
    ----------
    estimates : mapping of str to array
        The estimates by name. Names that start with an underscore are for the model's own use, and
        are not listed when iterating over the fit.
    status : array of uint8
        The `Status` of each curve.
    backend : str
        The name of the backend that computed the fit.
    """

    estimates: Mapping[str, AnyArray]
    status: AnyArray
    backend: str

    def __getitem__(self, name: str) -> AnyArray:
        if name not in self.estimates:
            hint = "It needs a null: call model.p_values(tacs)." if name == "p" else ""
            raise KeyError(f"This fit has no {name}. {hint or suggest(str(name), self)}")
        return self.estimates[name]

    def __iter__(self) -> Iterator[str]:
        return (name for name in self.estimates if not name.startswith("_"))

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __repr__(self) -> str:
        return f"Fit({', '.join(self)}; shape {self.status.shape}, on {self.backend})"

    def select(self, index: object) -> "Fit":
        """Take the fit of some of the curves.

        Parameters
        ----------
        index : int, slice, array or tuple
            Any NumPy index into an array with one value per curve, such as a boolean mask.

        Returns
        -------
        Fit
            The estimates and statuses of the chosen curves.
        """
        with device_of(self.status):
            estimates = {name: values[index] for name, values in self.estimates.items()}
            return Fit(estimates, self.status[index], self.backend)
