"""Whatever a file holds, a reader gives its values or an InputError."""

import gzip
import json
from contextlib import suppress

import nibabel as nib
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpukin import InputError
from gpukin.io.dynamic import read_curves
from gpukin.io.nifti import Image
from gpukin.io.sidecar import Sidecar
from gpukin.io.tacs import read_tacs

CLEAN = "frame_start\tframe_end\tA\tB\n0\t30\t1.5\t-2\n30\t90\t1234.25\t3e-2\n"
SAVED = {
    "bom": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "commas": CLEAN.replace("\t", ","),
    "semicolons and decimal commas": CLEAN.replace("\t", ";").replace(".", ","),
    "header case": CLEAN.replace("frame_start", "Frame Start"),
    "empty rows": CLEAN.replace("\n", "\n\t\t\t\n\n"),
    "title": "My scan, baseline\n\n" + CLEAN,
    "quoted": "\n".join('"' + line.replace("\t", '","') + '"' for line in CLEAN.splitlines()),
    "remarks": CLEAN.replace("\n", "\tchecked\n"),
    "trailing separator": CLEAN.replace("\n", "\t\n"),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_table_as_spreadsheets_save_it(tmp_path, form):
    (path := tmp_path / "tacs.tsv").write_bytes(SAVED[form].encode())
    table = read_tacs(path)
    assert (table.names, table.duration.tolist()) == (["A", "B"], [30, 60])
    assert table.curves.tolist() == [[1.5, 1234.25], [-2, 0.03]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("frame_start;frame_end;A\n0;30;1,234\n", "decimal comma or a thousands separator"),
        (CLEAN.replace("1234", "1,234"), "line 3, column A"),
        (CLEAN.replace("\t", ",").replace(".", ","), "decimal commas in a comma-separated"),
        (CLEAN.replace("B", "A"), "two columns named A"),
        (CLEAN.replace("frame_start", "t"), "no header with a column frame_start"),
    ],
)
def test_an_ambiguous_table(tmp_path, text, message):
    (path := tmp_path / "tacs.tsv").write_text(text)
    with pytest.raises(InputError, match=message):
        read_tacs(path)


def damaged(original):
    """The bytes, with a few stretches replaced."""

    def apply(edits):
        data = bytearray(original)
        for at, length, new in edits:
            data[at : at + length] = new
        return bytes(data)

    pieces = st.binary(max_size=4) | st.sampled_from([b"\t", b"\n", b'"', b",", b"n/a", b"inf"])
    edit = st.tuples(st.integers(0, len(original)), st.integers(0, 4), pieces)
    return st.lists(edit, max_size=4).map(apply)


json_values = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text(max_size=4),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=2), inner, max_size=1)
    ),
    max_leaves=4,
)


@settings(max_examples=300)
@given(damaged(CLEAN.encode()))
def test_any_table(tmp_path, content):
    (path := tmp_path / "tacs.tsv").write_bytes(content)
    with suppress(InputError):
        table = read_tacs(path)
        frames = Sidecar([], {}).frames(table.start, table.duration)
        assert table.curves.shape == (len(table.names), len(frames))


@settings(max_examples=300)
@given(
    st.dictionaries(
        st.sampled_from(
            [
                "FrameTimesStart",
                "FrameDuration",
                "InjectionStart",
                "TracerRadionuclide",
                "RadionuclideHalfLife",
                "ImageDecayCorrected",
                "ImageDecayCorrectionTime",
                "Units",
            ]
        ),
        json_values,
        max_size=3,
    )
)
def test_any_sidecar(tmp_path, changes):
    fields = {"FrameTimesStart": [0, 60], "FrameDuration": [60, 300], "TracerRadionuclide": "C11"}
    (path := tmp_path / "pet.json").write_text(json.dumps(fields | changes))
    with suppress(InputError):
        sidecar = Sidecar.read([path])
        assert np.all(np.isfinite(sidecar.decay_factors(sidecar.image_frames(2), absolute=True)))


@settings(max_examples=300)
@given(st.lists(st.tuples(st.integers(0, 351), st.integers(0, 255)), max_size=4))
def test_any_image_header(tmp_path, edits):
    content = bytearray(nib.Nifti1Image(np.ones((3, 4, 5, 2), "f4"), np.eye(4)).to_bytes())
    for at, byte in edits:
        content[at] = byte
    (path := tmp_path / "pet.nii.gz").write_bytes(gzip.compress(content))
    with suppress(InputError):
        image = Image.open(path)
        (curves,) = read_curves(image, slice(None), [np.ones(image.voxels, bool)])
        assert curves.shape == (image.volumes, image.voxels)


@given(
    st.sampled_from(["u1", "<i2", ">i2", "<f4", ">f4", "<f8"]),
    st.sampled_from([".nii", ".nii.gz"]),
    st.sampled_from([nib.Nifti1Image, nib.Nifti2Image]),
)
def test_streaming_equals_nibabel(tmp_path, monkeypatch, dtype, extension, kind):
    monkeypatch.setattr("gpukin.io.nifti.SLAB", 17)
    monkeypatch.setattr("gpukin.io.map_writing.SLAB", 17)
    rng, path = np.random.default_rng(0), tmp_path / f"pet{extension}"
    header = kind.header_class(endianness=">" if ">" in dtype else "<")
    header.set_data_dtype(dtype)
    nib.save(kind(rng.normal(size=(3, 4, 5, 6)), np.eye(4), header), path)
    mask = rng.random(60) < 0.5
    (curves,) = read_curves(Image.open(path), slice(1, 5), [mask])
    expected = nib.load(path).get_fdata().reshape(60, 6, order="F")[mask, 1:5]
    np.testing.assert_allclose(curves.T, expected, 1e-6)
