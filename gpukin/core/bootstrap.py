"""The result of a bootstrap."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from gpukin.core.arrays import AnyArray
from gpukin.core.errors import suggest
from gpukin.core.estimates import Fit


@dataclass(frozen=True)
class Spread:
    """The uncertainty of one parameter. Each is an array with one value per curve."""

    se: AnyArray
    """The standard error: the standard deviation of the replicates."""
    mad: AnyArray
    """Identifiability: their median absolute deviation from their median, unscaled."""
    lower: AnyArray
    upper: AnyArray
    """With `lower`, the 95% interval."""


@dataclass(frozen=True, eq=False, repr=False)
class Bootstrap(Mapping[str, Spread]):
    """Each parameter's Spread, by name."""

    spreads: Mapping[str, Spread]
    fit: Fit
    """Of the curves themselves."""
    replicates: int
    failed: AnyArray
    """For each curve, how many replicates gave no estimate or did not converge."""

    def __getitem__(self, name: str) -> Spread:
        if name not in self.spreads:
            raise KeyError(f"This bootstrap has no {name}. {suggest(str(name), self)}")
        return self.spreads[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.spreads)

    def __len__(self) -> int:
        return len(self.spreads)

    def __repr__(self) -> str:
        return f"Bootstrap({self.replicates} replicates of {self.fit!r})"
