"""Group statistics of subjects' maps."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from gpukin.analysis.group_maps import ABOUT_P, GroupFindings, analyse_groups
from gpukin.api.result import Result, as_columns, pick
from gpukin.api.run_options import RunOptions
from gpukin.core.options import option, paths_in, within
from gpukin.core.progress import Stage, quietly
from gpukin.io.earlier import Claim
from gpukin.io.nifti import ImageSource, image_source
from gpukin.io.results import Map, ResultFiles
from gpukin.io.subjects import Subjects


@dataclass(frozen=True)
class GroupOptions(RunOptions):
    """The options of `gpukin group` and `group_statistics`."""

    mask: ImageSource | None = option(
        "The voxels to test. Default: where every map has a value.", "NIFTI", read=image_source
    )
    permutations: Annotated[int, within(100, 1_000_000)] = option(
        "For the correction over voxels.", "N", 5000
    )


@dataclass(frozen=True, eq=False, repr=False)
class GroupResult(Result):
    """T maps and sparsity curves of one or more groups, as `group_statistics` gives them."""

    findings: GroupFindings
    options: GroupOptions
    source: Path
    """The table of subjects."""

    @property
    def notes(self) -> list[str]:
        return []

    def summary(self) -> list[str]:
        return self.findings.summary()

    def image(self, group: str, column: str, statistic: str = "t") -> Any:
        """Give one map.

        Parameters
        ----------
        group : str
            A group's name, or `all` if the table has none. With two groups, their difference is
            named as in `HC - PD`.
        column : str
            The column that held the maps.
        statistic : {"t", "p", "mean"}
            p is corrected over voxels. A difference has no mean.

        Returns
        -------
        nibabel.Nifti1Image
        """
        tests = {f"{name}, {of}": maps for (name, of), maps in self.findings.tests.items()}
        values = pick(pick(tests, f"{group}, {column}", "test of"), statistic, "statistic")
        return Map(self.findings.grid, self.findings.mask, values).image()

    def table(self, name: str = "summary") -> dict[str, Any]:
        """Give a table, as columns that `pandas.DataFrame` takes.

        Parameters
        ----------
        name : {"summary", "sparsity"}
            The groups' measures at each sparsity; or each subject's.
        """
        return as_columns(pick(self._tables(), name, "table"))

    def claim(self) -> Claim:
        names = "group|group-[^_]+_meas-[^_]+_stat-(t|p|mean)_statmap"
        return Claim(names, inputs=[self.source, *paths_in(self.options)])

    @property
    def _report_name(self) -> str:
        return "group"

    def _render(self, stage: Stage) -> str:
        from gpukin.report.group_page import group_page

        return group_page(self.findings)

    def _tables(self) -> dict[str, dict[str, list[Any]]]:
        return {"sparsity": self.findings.curve_table(), "summary": self.findings.curve_summary}

    def _files(self) -> ResultFiles:
        found, labels = self.findings, self.findings.labels
        about = {"Description": ABOUT_P, "Voxels": int(found.mask.sum()), "Flipped": found.flipped}
        files = ResultFiles(sidecars={"group": self._described(about)})
        files.tables |= {f"group_{name}": table for name, table in self._tables().items()}
        for (name, column), maps in found.tests.items():
            for statistic, values in maps.items():
                file = f"group-{labels[name]}_meas-{labels[column]}_stat-{statistic}_statmap"
                files.maps[file] = Map(found.grid, found.mask, values)
        return files


def group_statistics(table: Any, **options: Any) -> GroupResult:
    """Test each group's maps against 0, and two groups against each other, by permutation.

    Parameters
    ----------
    table : path, or mapping of columns such as a pandas.DataFrame
        The column `participant_id`; optional `group` and `flip`; and a column of maps on a common
        grid for each task, as paths or nibabel images.
    **options
        The options of `gpukin group`: `mask`, `permutations`, `seed` and `report`.

    Returns
    -------
    GroupResult
    """
    return group_with(Subjects.of(table), GroupOptions.parse(options))


def group_with(subjects: Subjects, options: GroupOptions, stage: Stage = quietly) -> GroupResult:
    """As `group_statistics`, for a table and options that have been read."""
    findings = analyse_groups(subjects, options.mask, options.permutations, options.seed, stage)
    return GroupResult(findings, options, subjects.path.absolute())
