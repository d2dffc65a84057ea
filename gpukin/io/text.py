"""Read small text files."""

import re
from pathlib import Path
from typing import Any

from gpukin.core.errors import InputError, blame

MAX_BYTES = 256 << 20
_WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # .xlsx and .ods are zipped; then .xls
_XML_WORKBOOK = re.compile(rb"<\?xml.*(spreadsheet|Excel\.Sheet)", re.DOTALL)
_HEAD_BYTES = 4096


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
    _refuse_workbook(path)
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"a table or sidecar may have at most {MAX_BYTES >> 20} MB.")
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"this is not UTF-8 text ({error.reason}). Save it as UTF-8.") from error


def _refuse_workbook(path: Path) -> None:
    """Its contents decide, whatever its name."""
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    if head.startswith(_WORKBOOK_STARTS) or _XML_WORKBOOK.search(head):
        raise InputError(
            "this is a workbook or a similar document, not text. Save the sheet from your "
            "spreadsheet program as CSV (UTF-8) or as tab-separated text, and give that file."
        )
