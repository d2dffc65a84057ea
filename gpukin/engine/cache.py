"""Where compiled kernels are kept."""

import atexit
import os
import shutil
import tempfile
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


def _private(folder: Path) -> bool:
    if not hasattr(os, "geteuid"):
        return True
    about = folder.stat()
    return about.st_uid == os.geteuid() and not about.st_mode & 0o022
