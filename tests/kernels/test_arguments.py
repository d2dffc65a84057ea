"""Arguments against signatures, and tables against structs."""

import numpy as np
import pytest

from gpukin.engine.signature import Signature
from gpukin.engine.structs import Struct, pack

SOURCE = """
struct alignas(16) Inner { float a[N], b; };
struct alignas(16) Outer {
    float first;  // a comment; with a semicolon
    Inner inner;
    float last[N][2];
};
KERNEL k(index_t count, const float* x, index_t x_row, index_t x_item, TABLES(Outer) o, float* y) {}
"""
SIGNATURE = Signature.parse(SOURCE, "k")
X, Y, OUTER = np.zeros((3, 5), "f4"), np.zeros(5, "f4"), Struct("Outer", np.zeros(4, "f4"))


def bind(arrays, shared=(OUTER,), signature=SIGNATURE):
    return signature.bind(arrays, shared, slice(2, 7), lambda struct, one: (struct, one.by_value))


def test_rounds_follow_the_count_and_one_struct_may_be_passed_both_ways():
    declared = "index_t first_round, index_t end_round, TABLES(Outer) a, const Outer* b, float* y"
    signature = Signature.parse(f"KERNEL k(index_t count, {declared}) {{}}", "k")
    assert bind([Y], signature=signature)[:5] == [5, 2, 7, (OUTER, True), (OUTER, False)]
    with pytest.raises(TypeError, match="struct Outer"):
        bind([Y], [Struct("Inner", Y)], signature)


def test_strides_come_from_the_array():
    count, _, row, step, _, _ = bind([np.asfortranarray(X), Y])
    assert (count, row, step) == (5, 1, 3)
    assert {type(count), type(row), type(step)} == {np.int64}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([X], "not 1 arrays"),
        ([X.astype(float), Y], "float32"),
        ([X, Y[:4]], "shape"),
        ([X, np.zeros(10, "f4")[::2]], "contiguous"),
        ([X, 1.0], "float32"),
    ],
)
def test_a_wrong_argument_is_refused(arguments, message):
    with pytest.raises(TypeError, match=message):
        bind(arguments)


def test_a_signature_must_follow_the_convention():
    with pytest.raises(TypeError, match="must be declared"):
        Signature.parse("KERNEL k(int count, float* y) {}", "k")


def test_structs_are_laid_out_as_the_compiler_does():
    sizes = {}
    tables = {"first": 1, "a": [2, 3], "b": 4, "last": [[5, 6], [7, 8]]}
    assert pack(SOURCE, "Outer", tables, sizes).data.tolist() == [
        1,
        0,
        0,
        0,
        2,
        3,
        4,
        0,
        5,
        6,
        7,
        8,
    ]
    assert sizes == {"N": 2}
    for change, message in (({"last": [[5, 6]]}, "Outer.last"), ({"c": 0}, "no member")):
        with pytest.raises(TypeError, match=message):
            pack(SOURCE, "Outer", tables | change, {})
