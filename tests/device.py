"""A stand-in GPU. It computes with NumPy, but has CuPy's limits and counts what is costly there.

It refuses implicit transfers, host operands, and the functions and arguments that CuPy lacks.
"""

import operator
from collections import Counter
from types import SimpleNamespace

import numpy as np

import tngraph as tg

counts = Counter()
"""Of "launches", "transfers" and "synchronisations"."""


def _inner(value):
    if isinstance(value, DeviceArray):
        return value._host
    if isinstance(value, np.ndarray):
        raise TypeError("a host array was mixed with device arrays")
    return type(value)(map(_inner, value)) if type(value) in (tuple, list) else value


def _outer(value):
    if isinstance(value, tuple):
        return tuple(map(_outer, value))
    return DeviceArray(np.asarray(value))


def _lifted(function, launch=True):
    def call(*arguments, **options):
        counts["launches"] += launch
        with np.errstate(all="ignore"):  # a GPU raises no floating-point flags
            return _outer(
                function(*_inner(arguments), **{k: _inner(v) for k, v in options.items()})
            )

    return call


class DeviceArray:
    __array_priority__ = 100

    def __init__(self, host):
        assert host.ndim <= 64 and host.dtype.kind in "biufc"
        self._host = host

    def __getattr__(self, name):
        if name in ("shape", "dtype", "ndim", "size", "strides", "flags", "nbytes"):
            return getattr(self._host, name)
        if name in ("real", "imag", "T", "mT"):
            return DeviceArray(getattr(self._host, name))
        raise AttributeError(name)

    def __array__(self, *_, **__):
        raise TypeError("an implicit transfer to the host")

    def __len__(self):
        return len(self._host)

    def _refuse(self):
        raise TypeError("an implicit synchronisation")

    __bool__ = __float__ = __int__ = __complex__ = __index__ = _refuse

    def _key(self, key):
        parts = _inner(key if isinstance(key, tuple) else (key,))
        arrays = [part for part in parts if isinstance(part, np.ndarray)]
        counts["launches"] += bool(arrays)
        counts["synchronisations"] += any(array.dtype == bool for array in arrays)
        return parts

    def __getitem__(self, key):
        return _outer(self._host[self._key(key)])

    def __setitem__(self, key, value):
        counts["launches"] += 1
        arrays = [p for p in self._key(key) if isinstance(p, np.ndarray) and p.dtype != bool]
        if len(arrays) == 1 and len(np.unique(arrays[0])) < arrays[0].size:
            raise IndexError("which of two values for one place is kept is undefined")
        self._host[_inner(key)] = _inner(value)

    def reshape(self, *shape):
        result = self._host.reshape(*shape)
        counts["launches"] += not np.may_share_memory(result, self._host)
        return DeviceArray(result)

    transpose = _lifted(np.ndarray.transpose, launch=False)


for _name in "astype copy conj sum max min all any argmax cumsum mean clip".split():
    setattr(DeviceArray, _name, _lifted(getattr(np.ndarray, _name)))
for _name in "add sub mul truediv matmul pow and or".split():
    _function = getattr(operator, f"__{_name}__")
    setattr(DeviceArray, f"__{_name}__", _lifted(_function))
    setattr(DeviceArray, f"__r{_name}__", _lifted(lambda a, b, f=_function: f(b, a)))
    setattr(DeviceArray, f"__i{_name}__", _lifted(getattr(operator, f"__i{_name}__")))
_product = DeviceArray.__matmul__
DeviceArray.__matmul__ = lambda a, b: (  # CuPy defers to what asks for that
    NotImplemented if getattr(b, "__array_ufunc__", True) is None else _product(a, b)
)
for _name in "neg abs invert eq ne lt le gt ge".split():
    setattr(DeviceArray, f"__{_name}__", _lifted(getattr(operator, f"__{_name}__")))

_FUNCTIONS = """zeros empty zeros_like ones_like matmul diagonal where stack concatenate vdot
    isfinite asarray sqrt exp log sign maximum minimum amax amin flip""".split()


class StandIn(tg.Backend):
    name = "stand-in"
    speedup = 100.0
    xp = SimpleNamespace(
        **{name: _lifted(getattr(np, name)) for name in _FUNCTIONS},
        linalg=SimpleNamespace(
            **{name: _lifted(getattr(np.linalg, name)) for name in ("qr", "svd", "eigh", "solve")}
        ),
    )

    def owns(self, array):
        return isinstance(array, DeviceArray)

    def from_host(self, array):
        counts["transfers"] += 1
        return DeviceArray(np.array(array))

    def to_host(self, array):
        counts.update(["transfers", "synchronisations"])
        return array._host.copy()

    def free_bytes(self):
        return 2**32


STAND_IN = tg.register_backend(StandIn())
