"""Equality of saved values, stricter than `==`: dtypes, shapes and types count too."""

import numpy as np


def assert_same(found, expected):
    assert type(found) is type(expected)
    if isinstance(expected, np.ndarray):
        assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
        if expected.dtype.names:
            for name in expected.dtype.names:
                assert_same(found[name], expected[name])
        elif expected.dtype.hasobject:
            assert_same(found.tolist(), expected.tolist())
        else:
            assert found.tobytes() == expected.tobytes()
    elif isinstance(expected, dict):
        assert_same(list(found.items()), list(expected.items()))
    elif isinstance(expected, list | tuple):
        for pair in zip(found, expected, strict=True):
            assert_same(*pair)
    elif isinstance(expected, float | complex):
        assert repr(found) == repr(expected)  # NaN, and the sign of zero
    else:
        assert found == expected
