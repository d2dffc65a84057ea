"""Find the sidecars and other files that apply to a file by BIDS inheritance."""

from pathlib import Path

from gpukin.io.names import entities, stem


def find_sidecars(path: Path, raw: Path | None = None) -> list[Path]:
    """The JSON files that describe a scan, the most specific last.

    They are each `*_pet.json` whose entities are all among the scan's, in its folder and up to
    the root of its data set, and the file of its own name. For a derivative, the raw data set's
    come first: preprocessing drops the injection time and the radionuclide.
    """
    timing = path.with_name(f"{stem(path)}.sif")
    return [timing] * timing.is_file() + _ending_with_own(path, inherited(path, "pet.json", raw))


def find_blood_sidecars(path: Path) -> list[Path]:
    return _ending_with_own(
        path, inherited(path, "blood.json") if stem(path).endswith("_blood") else []
    )


def find_all_blood_sidecars(path: Path) -> list[Path]:
    """Those of the other scans in a blood file's data set, for the same kind of recording."""
    ending = f"{stem(path).rpartition('_recording-')[2]}.json"
    found = _root(path.absolute().parent).glob("sub-*/**/*_blood.json")
    return sorted(one for one in found if one.name.endswith(ending) and one.stem != stem(path))


def inherited(path: Path, ending: str, raw: Path | None = None) -> list[Path]:
    """The files with this ending that apply to another by BIDS inheritance, the nearest last."""
    own = set(entities(path))
    return [
        candidate
        for folder in _inheriting_folders(path.absolute().parent, raw)
        for candidate in sorted(folder.glob(f"*{ending}"), key=lambda p: (len(entities(p)), p))
        if candidate.name == ending or set(entities(candidate)) <= own
    ]


def _ending_with_own(path: Path, sidecars: list[Path]) -> list[Path]:
    own = path.absolute().with_name(f"{stem(path)}.json")
    return [one for one in sidecars if one != own] + [own] * own.is_file()


def _root(folder: Path) -> Path:
    lineage = [folder, *folder.parents[:3]]  # root/sub/ses/pet is as deep as BIDS goes
    return next((one for one in lineage if (one / "dataset_description.json").is_file()), folder)


def _inheriting_folders(folder: Path, raw: Path | None) -> list[Path]:
    root = _root(folder)
    raw = (
        raw.absolute() if raw else root.parent.parent if root.parent.name == "derivatives" else root
    )
    roots = dict.fromkeys([raw, root])
    parts = folder.relative_to(root).parts
    return [base.joinpath(*parts[:depth]) for base in roots for depth in range(len(parts) + 1)]
