"""The `cpu` backend's compilers: the extra's, and builds for other systems."""

import sys

import pytest

from gpukin.engine.compiler import Compiler, find_compiler, split_command
from gpukin.engine.cpu import CpuBackend
from tests import cases
from validation import truth

SYSTEMS = {
    "x86_64-windows-gnu": ("-march=haswell", ".dll", b"MZ"),
    "aarch64-macos": ("-mcpu=apple_m1", ".dylib", b"\xcf\xfa\xed\xfe"),
    "aarch64-linux-gnu": ("-mcpu=neoverse_n1", ".so", b"\x7fELF"),
    "x86_64-linux-gnu": ("-march=znver4", ".so", b"\x7fELF"),
}
"""A processor for each, the suffix of a library, and its first bytes. The last has AVX-512."""


@pytest.mark.parametrize("system", SYSTEMS)
def test_every_solver_builds_for(system, zig, tmp_path):
    processor, suffix, magic = SYSTEMS[system]
    compiler = Compiler([*zig, "-target", system], processor)
    assert compiler.suffix == suffix
    for name in cases.ONE_OF_EACH_SOLVER:
        library = tmp_path / f"{name}{suffix}"
        compiler.build(cases.tasks(truth.FRAMES)[name](1)[0].kernel.source, library)
        assert library.read_bytes().startswith(magic)


def test_the_extras_builds_match_the_twins(zig):
    backend = CpuBackend(Compiler(zig))
    for name in cases.ONE_OF_EACH_SOLVER:
        cases.assert_covers_the_items(name, lambda task, items: backend.run(task, items, None))


def test_cxx_may_name_the_extra_through_python(zig, monkeypatch):
    monkeypatch.setenv("CXX", f'"{sys.executable}" -m ziglang cc')
    assert find_compiler().name == "zig"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (r"C:\msys64\bin\g++.exe -v", [r"C:\msys64\bin\g++.exe", "-v"]),
        (r'"C:\Program Files\LLVM\clang++.exe" -v', [r"C:\Program Files\LLVM\clang++.exe", "-v"]),
        (r"\\server\tools\zig.exe cc", [r"\\server\tools\zig.exe", "cc"]),
    ],
)
def test_backslashes_in_cxx_stay_on_windows(text, words):
    assert split_command(text, windows=True) == words


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere the extra comes first")
def test_a_system_compiler_that_fails_gives_way_to_the_extra(zig, tmp_path, monkeypatch):
    (tmp_path / "c++").write_text("#!/bin/sh\nexit 1\n")
    (tmp_path / "c++").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("CXX", "")
    assert find_compiler().name == "zig"


def test_the_order_of_its_macros_is_no_part_of_a_compiler(monkeypatch):
    listings = iter(["#define A 1\n#define B 2\n", "#define B 2\n#define A 1\n"])
    monkeypatch.setattr(Compiler, "_run", lambda *_: next(listings))
    assert Compiler(["c++"]).identity == Compiler(["c++"]).identity
