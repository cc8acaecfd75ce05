import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tngraph as tg
from tests.oracles import assert_close, shapes, values

DTYPES = ["float64", "float32", "complex128", "int8", "uint8", "int64", "bool"]
pytestmark = pytest.mark.usefixtures("each_tier")


def same(*operands, **options):
    expected = np.einsum(*operands, **options)
    for _ in range(2):  # the second call comes from the cache
        found = tg.einsum(*operands, **options)
        assert type(found) is type(expected) and found.dtype == expected.dtype
        assert_close(found, expected, least=1.0)
    return found


@settings(max_examples=200)
@given(shapes(5, (0, 1, 2, 2, 3, 3)), st.data())
def test_against_numpy(shape, data):
    inputs, output, sizes = shape
    dots = data.draw(st.booleans())
    terms, arrays = [], []
    for at, term in enumerate(inputs):
        own = {i: 1 if data.draw(st.integers(0, 5)) == 0 else sizes[i] for i in term}
        extra = data.draw(st.sampled_from([(), (2,), (1,), (3, 2), (3, 1)])) if dots else ()
        cut = data.draw(st.integers(0, len(term)))
        lengths = [own[index] for index in term]
        dtype = data.draw(st.sampled_from(DTYPES))
        arrays.append(values((*lengths[:cut], *extra, *lengths[cut:]), dtype, at))
        terms.append([*term[:cut], *[...] * dots, *term[cut:]])
    explicit = [[*output, *[...] * dots]] * data.draw(st.booleans())
    same(*(part for pair in zip(arrays, terms, strict=True) for part in pair), *explicit)

    def text(term):
        return "".join(" ... " if label is ... else "bZaYdXcW"[label] for label in term)

    same("->".join([",".join(map(text, terms)), *map(text, explicit)]), *arrays)


def test_operands_are_promoted_before_the_first_step():
    small = np.array([100, 100], np.int8)
    assert same("i,i,j->j", small, small, np.array([1.0])) == 20000
    assert same("ij,k->k", np.ones((2, 3), bool), np.ones(1)) == 6
    assert same("i->", np.ones(1000, np.uint8)) == 232


def test_lists_numbers_objects_and_unusual_floats():
    same("i,i,", [1, 2], [3, 4], 0.5)
    same("ij,jk", values((3, 4)).astype(">f8"), values((4, 2)).astype(np.longdouble))
    same("ij,jk", values((3, 4)).astype(">f8"), values((4, 2)).astype(">f8"))
    half = values((3, 4), np.float16)
    assert tg.einsum("ij,kj", half, half).dtype == np.float16
    large = np.array([10**30, 1], object)
    assert tg.einsum("i,i", large, large) == 10**60 + 1


def test_dtype_casting_and_order():
    a = values((3, 3))
    same("ij,jk", a.astype(np.int8), a.astype(np.int8), dtype="float32")
    same("ij,jk", a, a, dtype="float32", casting="same_kind")
    same("ij,jk", 3 * a, 3 * a, dtype="int64", casting="unsafe")
    for options in ({"dtype": "float32"}, {"casting": "no", "dtype": "complex128"}):
        with pytest.raises(TypeError, match="operand 0"):
            tg.einsum("ij,jk", a, a, **options)
    assert same("ij,jk->ki", a, a, order="C").flags.c_contiguous
    assert same("ij,jk", a, a, order="F").flags.f_contiguous
    assert same("ij,jk", a.T, a.T, order="A").flags.f_contiguous


def test_out():
    a = values((3, 3))
    expected, scalar, wide = a @ a, np.empty(()), np.zeros((3, 6))
    assert tg.einsum("ij,ji", a, a, out=scalar) is scalar
    assert scalar == pytest.approx(np.trace(expected))
    tg.einsum("ij,jk", a, a, out=wide[:, ::2])
    assert_close(wide[:, ::2], expected)
    assert tg.einsum("ij,jk", a, a, out=a) is a
    assert_close(a, expected)
    assert tg.einsum("i->", np.ones(1000, np.uint8), out=np.empty((), np.int64)) == 1000
    with pytest.raises(ValueError, match="out has shape"):
        tg.einsum("ij,jk", a, a, out=wide)
    with pytest.raises(TypeError, match="cannot be cast"):
        tg.einsum("ij,jk", a, a, out=np.empty((3, 3), int))


def test_a_diagonal_is_a_view_as_in_numpy():
    a = np.zeros((3, 3))
    tg.einsum("ii->i", a)[:] = 1
    assert_close(a, np.eye(3))


def test_any_number_of_labels():
    matrices = [values((2, 2), seed=at) for at in range(80)]
    operands = [part for at, matrix in enumerate(matrices) for part in (matrix, [at, at + 1])]
    assert_close(tg.einsum(*operands), np.linalg.multi_dot(matrices))
    assert_close(tg.einsum("αβ,βγ", *matrices[:2]), matrices[0] @ matrices[1])


@pytest.mark.parametrize("optimize", [True, False, "greedy", "dp", ["einsum_path", (1, 2), (0, 1)]])
def test_optimize(optimize):
    a = values((3, 3))
    assert_close(tg.einsum("ij,jk,kl", a, a, a, optimize=optimize), a @ a @ a)


@pytest.mark.parametrize(
    ("subscripts", "message"),
    [
        ("ij,ik", "index 'i' has size 2 on operand 0, but 3 on operand 1"),
        ("ij,jk->iz", "output index 'z'"),
        ("ij,jk->ii", "listed twice"),
        ("ii,jk", "operand 0 repeats 'i'"),
        ("ijk,jk", "operand 0 has shape"),
        ("ij", "name 1 operands"),
        ("i1,jk", "invalid subscript '1'"),
        ("i..,jk", "invalid subscript '.'"),
        ("i...,jk->i", "needs '...'"),
    ],
)
def test_errors(subscripts, message):
    with pytest.raises(ValueError, match=message):
        tg.einsum(subscripts, np.ones((2, 3)), np.ones((3, 4)))


def test_objects_and_a_limited_search():
    big = np.array([2**70, 1], object)
    assert tg.einsum("i,i->", big, big, out=np.zeros((), object))[()] == 2**140 + 1
    assert tg.einsum("i->", np.full(4, 2**62), dtype=object) == 2**64
    a = values((4, 4))
    for optimize in (("greedy", 2), ("optimal", 1e6)):
        assert_close(tg.einsum("ij,jk,kl->il", a, a, a, optimize=optimize), a @ a @ a)
