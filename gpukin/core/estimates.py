"""The result of fitting a model."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from gpukin.core.arrays import AnyArray, device_of
from gpukin.core.errors import suggest


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Mapping[str, AnyArray]):
    """Estimates by parameter name, each an array with one value per curve.

    Names that start with an underscore are for the model's own use, and are not listed.
    """

    estimates: Mapping[str, AnyArray]
    status: AnyArray
    """A `Status` for each curve, as uint8."""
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
        """The fit of some of the curves, chosen as by indexing an array."""
        with device_of(self.status):
            estimates = {name: values[index] for name, values in self.estimates.items()}
            return Fit(estimates, self.status[index], self.backend)
