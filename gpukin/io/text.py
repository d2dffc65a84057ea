"""Read small text files."""

from pathlib import Path
from typing import Any

from gpukin.core.errors import InputError, blame

MAX_BYTES = 256 << 20


def require_file(path: Path) -> None:
    if not path.is_file():
        cause = "this is a folder, not a file" if path.is_dir() else "there is no such file"
        raise InputError(f"{cause}. Check the path.")


def read_toml(path: Path) -> dict[str, Any]:
    import tomllib  # few commands need it, and it takes milliseconds to load

    with blame(path):
        try:
            return tomllib.loads(read_text(path))
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise InputError(f"this is not valid TOML ({error}). Correct it there.") from error


def read_text(path: Path) -> str:
    require_file(path)
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"a table or sidecar may have at most {MAX_BYTES >> 20} MB.")
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"this is not UTF-8 text ({error.reason}). Save it as UTF-8.") from error
