"""Where compiled kernels are kept."""

import atexit
import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

from platformdirs import user_cache_path


@cache
def cache_folder() -> Path:
    """A folder that only this user can write to, since its files are loaded as code.

    It is GPUKIN_CACHE or the user's cache. If that is read-only or open to others, a temporary
    folder serves until the process ends.
    """
    folder = Path(os.environ.get("GPUKIN_CACHE") or user_cache_path("gpukin")) / "kernels"
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if _private(folder):
            tempfile.TemporaryFile(dir=folder).close()
            return folder.resolve()
    except OSError:
        pass
    temporary = Path(tempfile.mkdtemp(prefix="gpukin-"))
    atexit.register(shutil.rmtree, temporary, ignore_errors=True)
    return temporary


def cached_library(name: str, recipe: str, suffix: str, build: Callable[[Path], None]) -> Path:
    """The library that `build` makes from this recipe, built now unless the cache holds it whole.

    Loading a damaged library would kill the process, so each is named by the hash of its contents
    and checked against that. A small file, named by the recipe's hash, says which one to use.
    """
    folder = cache_folder()
    pointer = folder / f"{name}-{_digest(recipe.encode())}.txt"
    with suppress(OSError, ValueError):
        library = folder / f"{pointer.read_text(encoding='ascii')}{suffix}"
        if _is_whole(library):
            return library
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)  # the user may have cleared it since
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        built = Path(scratch, f"{name}{suffix}")
        build(built)
        library = folder / f"{_digest(built.read_bytes())}{suffix}"
        if not _is_whole(library):  # Windows cannot replace one that another process has loaded
            built.replace(library)
    pointer.write_text(library.stem, encoding="ascii")
    return library


def _is_whole(library: Path) -> bool:
    return library.is_file() and _digest(library.read_bytes()) == library.stem


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


def _private(folder: Path) -> bool:
    if not hasattr(os, "geteuid"):
        return True
    about = folder.stat()
    return about.st_uid == os.geteuid() and not about.st_mode & 0o022
