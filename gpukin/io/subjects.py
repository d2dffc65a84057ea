"""Tables with a row for each participant or session, whose cells may name images."""

import os
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cached_property
from pathlib import Path
from typing import Any

from gpukin.core.errors import InputError, blame
from gpukin.io.names import is_image
from gpukin.io.nifti import Image, ImageSource
from gpukin.io.table import Table, canonical, read_table

PARTICIPANT = ("participant_id", "participant", "subject_id", "subject")
SESSION = ("session_id", "session")
_ALIKE = 0.7  # the share of letters in common: one slip in a word of four letters leaves 0.75


@dataclass(frozen=True)
class Subjects:
    """A table of subjects or scans. `path` names it in messages, and its paths count from it."""

    path: Path
    table: Table
    given_images: dict[str, list[ImageSource]]
    """The columns that came from Python as nibabel images."""

    @classmethod
    def of(cls, source: Any) -> "Subjects":
        """From a file, or from a mapping of columns such as a pandas.DataFrame."""
        if isinstance(source, str | os.PathLike):
            with blame(source):
                return cls(Path(source), read_table(Path(source), *PARTICIPANT), {})
        if not hasattr(source, "items"):
            raise InputError(f"give a table's path, or a mapping of columns, not {source!r:.60}.")
        columns = {str(name): list(cells) for name, cells in source.items()}
        lengths = {len(cells) for cells in columns.values()}
        if len(lengths) != 1 or 0 in lengths:
            raise InputError("every column of the table must have the same number of rows.")
        images: dict[str, list[ImageSource]] = {
            name: [Image.of(cell) for cell in cells]
            for name, cells in columns.items()
            if any(hasattr(cell, "affine") for cell in cells)
        }
        texts = {
            name: list(map(_text, cells)) for name, cells in columns.items() if name not in images
        }
        return cls(Path("the table"), Table(texts, list(range(1, lengths.pop() + 1))), images)

    @cached_property
    def participants(self) -> list[str]:
        """As written, except that `sub-01` and `01` are one participant, spelt as first met."""
        return _spelt_once(self.table.texts(*PARTICIPANT), "sub-")

    @cached_property
    def sessions(self) -> list[str]:
        return _spelt_once(self.table.texts(*SESSION), "ses-")

    @cached_property
    def images(self) -> dict[str, list[ImageSource]]:
        """The columns of images. A path counts from the table's folder, else the current one."""
        named = {
            header: self._paths(header)
            for header, cells in self.table.columns.items()
            if any(is_image(Path(cell)) for cell in cells)
        }
        return named | self.given_images

    def require_once(self, keys: Sequence[Hashable], what: str) -> None:
        """Refuse two rows with the same key."""
        seen: dict[Hashable, int] = {}
        for line, key in zip(self.table.lines, keys, strict=True):
            if seen.setdefault(key, line) != line:
                named = " ".join(key) if isinstance(key, tuple) else key
                raise InputError(
                    f"lines {seen[key]} and {line} are duplicates: both have {what}, {named}. "
                    "Remove one."
                )

    def name_unused(
        self, *optional: str, used: Collection[str | None] = (), all_images: bool = True
    ) -> list[str]:
        """Give a note that names the columns which a command does not use, if there are any.

        Parameters
        ----------
        *optional : str
            The columns that change the result if they are there, such as `group`. If one is
            absent and an unused column looks like it, the table is refused.
        used : collection of str
            The headers of the other columns that are used, besides the participant's.
        all_images : bool
            Whether every column of images is used.
        """
        known = {*used, self.table.find(*PARTICIPANT), *map(self.table.find, optional)}
        known.update(self.images if all_images else ())
        headers = [*self.table.columns, *self.given_images]
        unused = [header for header in headers if header not in known]
        for name in optional:
            alike = [header for header in unused if _looks_like(header, name)]
            if alike and not self.table.find(name):
                raise InputError(
                    f"column {alike[0]} is not known, but looks like {name}. Rename it to {name} "
                    "if it is meant so, and else remove it."
                )
        return [f"These columns are not used: {', '.join(unused)}."] if unused else []

    def _paths(self, header: str) -> list[ImageSource]:
        paths = []
        for row, cell in enumerate(self.table.texts(header)):
            given = Path(cell).expanduser()
            path = self.path.parent / given if (self.path.parent / given).exists() else given
            if not path.is_file():
                raise InputError(f"{self.table.at(row, header)}: there is no file {cell}.")
            paths.append(path)
        self.require_once([path.resolve() for path in paths], f"the same {header} image")
        return list(paths)


def _looks_like(header: str, name: str) -> bool:
    """Whether a header is the name with a slip in it, or with something added."""
    written = canonical(header)
    return name in written or SequenceMatcher(None, written, name).ratio() >= _ALIKE


def _text(cell: object) -> str:
    """A cell as a file would have it."""
    text = str(cell).strip()
    return "n/a" if text in ("None", "nan", "<NA>", "--") else text  # the last is NumPy's masked


def _spelt_once(names: list[str], prefix: str) -> list[str]:
    spelling: dict[str, str] = {}
    return [spelling.setdefault(name.removeprefix(prefix), name) for name in names]
