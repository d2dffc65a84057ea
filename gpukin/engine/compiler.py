"""The C++ compiler behind the `cpu` backend: finding one, and building a library with it."""

import os
import platform
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from gpukin.core.errors import BackendError
from gpukin.engine.cache import cache_folder

_INSTALL = (
    "Install gpukin's extra `compiler` (`pip install ziglang`) or a system compiler "
    "(`apt install g++`, `xcode-select --install`), or name one in CXX."
)
_FLAGS = (
    *("-std=c++17", "-O2", "-ffp-contract=fast", "-fno-math-errno"),
    *("-fno-strict-aliasing", "-fno-exceptions", "-shared", "-w"),
)
_LANES = {"AVX512F": 16, "AVX2": 8, "AVX": 8}


class Compiler:
    """A command that takes gcc's options, and builds for one processor: by default this one."""

    def __init__(self, command: Sequence[str], processor: str | None = None) -> None:
        self.command = [*command, processor or _this_processor()]
        self._is_zig = any(Path(word).stem in ("zig", "ziglang") for word in command)
        self.name = "zig" if self._is_zig else Path(command[0]).name
        # gcc lists them in an order that can change with the name of the source's folder.
        self._macros = "".join(sorted(self._run(["-dM", "-E"], "").splitlines(keepends=True)))
        defined = [name for name in _LANES if self._defines(f"__{name}__")]
        self.simd = defined[0] if defined else "128-bit SIMD"
        self.lanes = _LANES.get(self.simd, 4)

    @property
    def identity(self) -> str:
        """All that a build depends on besides its source.

        The macros tell the compiler's version and the processor's instructions, so a home shared
        by the nodes of a cluster never serves one of them another's build.
        """
        return f"{self.command}{self._flags}{self._macros}"

    @property
    def suffix(self) -> str:
        """That of a shared library on the target system."""
        if self._defines("_WIN32"):
            return ".dll"
        return ".dylib" if self._defines("__APPLE__") else ".so"

    def build(self, source: str, library: Path) -> None:
        """Compile the source into a shared library at this path."""
        self._run([*self._flags, "-o", str(library)], source)

    @property
    def _flags(self) -> list[str]:
        flags = list(_FLAGS)
        if self._is_zig:
            flags.append("-g0")  # zig adds debugging information unless told not to
        if not self._defines("_WIN32"):
            flags.append("-fPIC")
        elif self._is_zig:
            # The kernels need no C runtime, and zig would spend minutes building MinGW's.
            flags += ["-nostdlib", "-rtlib=compiler-rt", "-DNO_C_RUNTIME"]
        elif not self._defines("__clang__"):
            # gcc does not align the Windows stack for AVX registers (its bug 54412).
            flags.append("-Wa,-muse-unaligned-vector-move")
        return flags

    def _defines(self, macro: str) -> bool:
        return f"#define {macro} " in self._macros

    def _run(self, options: list[str], source: str) -> str:
        with tempfile.TemporaryDirectory(dir=cache_folder()) as scratch:
            path = Path(scratch, "kernel.cpp")
            path.write_text(source, encoding="utf-8")
            # zig's own cache would be in the home folder, which may be read-only.
            caches = {"ZIG_GLOBAL_CACHE_DIR": str(cache_folder() / "zig")}
            done = subprocess.run(
                [*self.command, *options, str(path)],
                env=caches | dict(os.environ),
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                errors="replace",
                check=False,
            )
        if done.returncode:
            raise BackendError(f"{self.name} failed: {done.stderr.strip()[:2000]} {_INSTALL}")
        return done.stdout


def find_compiler() -> Compiler:
    """The compiler in CXX, or else the first that works of the system's and the extra's."""
    if named := split_command(os.environ.get("CXX", "")):
        if not shutil.which(named[0]):
            raise BackendError(f"CXX names {named[0]}, which was not found. {_INSTALL}")
        return Compiler(named)
    system = [[name] for name in ("c++", "g++", "clang++") if shutil.which(name)]
    extra = [zig] if (zig := zig_command()) else []
    # On macOS `c++` may only offer to install Xcode, and on Windows it may lack a linker.
    candidates = system + extra if sys.platform == "linux" else extra + system
    failure = BackendError(f"no C++ compiler was found. {_INSTALL}")
    for command in candidates:
        try:
            return Compiler(command)
        except BackendError as error:
            failure = error
    raise failure


def zig_command() -> list[str] | None:
    """The C++ compiler in the package `ziglang`, if that is installed."""
    package = find_spec("ziglang")
    if package is None or package.origin is None:
        return None
    return [str(Path(package.origin).with_name("zig.exe" if os.name == "nt" else "zig")), "cc"]


def split_command(text: str, windows: bool = os.name == "nt") -> list[str]:
    """The words of a command line. A program's own path counts as one, even with spaces in it."""
    if shutil.which(text):
        return [text]
    try:
        return shlex.split(text.replace("\\", "\\\\") if windows else text)
    except ValueError as error:
        raise BackendError(f"CXX is not a valid command ({error}): {text}") from error


def _this_processor() -> str:
    is_x86 = not platform.machine().lower().startswith(("arm", "aarch", "ppc"))
    return "-march=native" if is_x86 else "-mcpu=native"
