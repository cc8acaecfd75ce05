"""Every reader, on mutated files: it reads what the file says, or names a cause.

The Hypothesis profile sets how many examples each test draws.
"""

import json
import re
import zipfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import tngraph as tg
from tests.io.equality import assert_same
from tests.io.test_files import MODEL
from tngraph import algorithms
from tngraph.support import archive

pytestmark = pytest.mark.filterwarnings("ignore")  # NumPy's, on some damaged headers
DATA = Path(__file__).parents[1] / "data"
SAVED = [DATA / "version1.tng", *sorted(DATA.glob("models1/*.tng"))]
WORDS = [
    *'0 1 2 3 -1 007 0.5 1e-400 1e999 nan 1_0 ² ٣ c # ( ) () [ ] { } , : " -NONE- *x*'.split(),
    *("", " ", "\n", "\r", "\0", "\ufeff", "true", "null", "9" * 12, "9" * 5000, "[" * 5000),
]
PARTS = [
    *(None, True, -1, 0, 1, 2, 70, 10**9, 10**400, 0.5, "", "a", "O", "tree", "plan", [], {}),
    *(["list"], ["tuple"], ["dict"], ["array", 0], ["array", -1], ["bond", 0], ["float", "inf"]),
]


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzz") / "file"


@st.composite
def mutated_bytes(draw, content):
    content = bytearray(content)
    for _ in range(draw(st.integers(1, 3))):
        at = draw(st.integers(0, len(content)))
        patch = draw(st.binary(max_size=4))
        removed = draw(st.sampled_from([len(patch), len(patch), len(patch), 0, 1, len(content)]))
        content[at : at + removed] = patch
    return bytes(content)


@st.composite
def mutated_words(draw, text):
    words = re.findall(r"[\w.*-]+|\W", text)
    choices = st.sampled_from(words) | st.sampled_from(WORDS)
    for _ in range(draw(st.integers(1, 3))):
        at = draw(st.integers(0, len(words)))
        words[at : at + draw(st.integers(0, 2))] = [draw(choices)]
    return "".join(words).encode()


def mutated(*texts):
    return st.one_of(mutated_words(text) | mutated_bytes(text.encode()) for text in texts)


def attempt(read, path, content):
    """What was read, or None after an error that names the file or the fault in it."""
    path.write_bytes(content)
    try:
        return read(path)
    except ValueError as error:
        assert re.search(rf"{re.escape(str(path))}|the evidence|utf-8", str(error))
        return None


def uai_words(path):
    return re.sub(r"(?m)^\s*[cC](?![^\s#]).*|#.*", "", path.read_text("utf-8-sig")).split()


@given(mutated(MODEL, "BAYES\nc two\n2\n2 1\n2\n0\n2 1 0\n1 3\n2 .5 5e-1 # rows\n"))
def test_uai(path, content):
    network = attempt(tg.io.read_uai, path, content)
    if network is not None:
        factors = [tensor for name, tensor in network.items() if isinstance(name, int)]
        numbers = [len(network.sizes), *map(network.sizes.get, sorted(network.sizes)), len(factors)]
        for tensor in factors:
            numbers += [len(tensor.indices), *tensor.indices]
        for tensor in factors:
            numbers += [tensor.data.size, *tensor.data.ravel()]
        assert numbers == list(map(float, uai_words(path)[1:]))


@given(mutated("2 0 1 3 2\n", "1\n2\n0 1\n3 2\n", "2\n0\n1 1 0\n"))
def test_evidence(path, content):
    model = path.with_name("model")
    model.write_text("MARKOV 4 3 3 3 3 0")
    network = attempt(lambda path: tg.io.read_uai(model, path), path, content)
    if network is not None:
        observed = {(t.indices[0], t.data.argmax()) for t in network.values() if not t.data.all()}
        numbers = list(map(int, uai_words(path)))
        count, *pairs = numbers[1 - len(numbers) % 2 :]
        assert len(pairs) == 2 * count
        assert observed == set(zip(pairs[::2], pairs[1::2], strict=True))


@given(
    mutated(
        '{"inputs": [["a", "b"], ["b"]], "output": ["a"], "size_dict": {"a": 2, "b": 3}}',
        '{"inputs": [[0, 1], [1]], "output": [], "sizes": [2, 3]}',
    )
)
def test_cotengra(path, content):
    shapes = attempt(tg.io.read_cotengra, path, content)
    if shapes is not None:
        stated = json.loads(content)
        sizes = stated.get("size_dict") or dict(enumerate(stated["sizes"]))
        assert shapes.inputs == list(map(list, stated["inputs"]))
        assert shapes.output == list(stated["output"])
        for term in shapes.inputs:
            assert all(shapes.sizes[i] == sizes.get(i, sizes.get(str(i))) for i in term)


@given(mutated("3 4\n2 0 3\n0\n3 1 1 2\n"))
def test_pautomac(path, content):
    strings = attempt(algorithms.read_pautomac, path, content)
    if strings is not None:
        lines = [line.split() for line in path.read_text("utf-8-sig").split("\n")]
        (count, size), *rows = [list(map(int, line)) for line in lines if line]
        assert rows == [[len(string), *string] for string in strings] and count == len(rows)
        assert all(symbol < size for string in strings for symbol in string)


def leaves(tree):
    return [tree] if isinstance(tree, str) else [leaf for part in tree for leaf in leaves(part)]


@given(mutated("*x* (C) *x*\n( (S (NP (-NONE- *)) (VP (VB go) (RB on) (. .))) )\n(X y)\n"))
def test_brackets(path, content):
    trees = attempt(algorithms.read_brackets, path, content)
    if trees is not None:
        text = re.sub(r"(?m)^[ \t]*\*x\*.*", "", path.read_text("utf-8-sig"))
        tags = re.findall(r"\(\s*([^\s()]+)\s+[^\s()]+\s*\)", text)
        assert leaves(trees) == [tag for tag in tags if tag != "-NONE-"]


@given(st.sampled_from(SAVED), st.data())
def test_damaged_bytes(path, source, data):
    content = data.draw(mutated_bytes(source.read_bytes()))
    if attempt(tg.load, path, content) is not None:
        assert_same(archive.read(path, 1e9), archive.read(source, 1e9))


def places(value):
    """Each list within a value, with each position in it."""
    for at, part in enumerate(value):
        yield value, at
        if isinstance(part, list):
            yield from places(part)


@given(st.sampled_from(SAVED), st.data())
def test_wrong_values_under_right_checksums(path, source, data):
    header, parts = archive.read(source, 1e9)
    spots = list(places(header["value"]))
    for _ in range(data.draw(st.integers(1, 2))):
        holder, at = spots[data.draw(st.integers(0, len(spots) - 1))]
        holder[at : at + 1] = data.draw(st.lists(st.sampled_from(PARTS), max_size=1))
    archive.write(path, header, parts)
    load = getattr(algorithms, source.stem, tg).load
    attempt(load, path, path.read_bytes())


@given(st.sampled_from(SAVED), st.data())
def test_wrong_members_under_right_checksums(path, source, data):
    with zipfile.ZipFile(source) as original, zipfile.ZipFile(path, "w") as copy:
        chosen = data.draw(st.sampled_from(original.namelist()))
        for name in original.namelist():
            content = original.read(name)
            copy.writestr(name, data.draw(mutated_bytes(content)) if name == chosen else content)
    load = getattr(algorithms, source.stem, tg).load
    attempt(load, path, path.read_bytes())


NAMES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text() | st.binary(),
    lambda names: st.lists(names, max_size=3).map(tuple) | st.frozensets(names, max_size=3),
    max_leaves=3,
)
DTYPES = arrays.scalar_dtypes() | arrays.byte_string_dtypes() | arrays.unicode_string_dtypes()
RECORDS = st.lists(DTYPES, min_size=1, max_size=3).map(lambda fields: [("", f) for f in fields])
ARRAYS = st.builds(
    lambda array, view: view(array),
    arrays.arrays(DTYPES | RECORDS.map(np.dtype), arrays.array_shapes(min_dims=0, min_side=0)),
    st.sampled_from([np.asarray, np.transpose, lambda array: np.atleast_1d(array)[..., ::-2]]),
)
VALUES = st.recursive(
    ARRAYS | NAMES | st.floats() | st.complex_numbers(),
    lambda values: st.lists(values, max_size=3) | st.dictionaries(NAMES, values, max_size=3),
    max_leaves=4,
)


@given(VALUES)
def test_round_trips(path, value):
    tg.save(value, path)
    assert_same(tg.load(path), value)
