"""With tensors that require gradients, every public call is differentiable or says to detach."""

from functools import partial

import numpy as np
import pytest

import tngraph as tg
from tests.oracles import all_points, values

torch = pytest.importorskip("torch")
A, B = values((2, 2, 2), complex, 5)
H = tg.OpSum([(0.7, {0: A, 2: B}), (1.0, {1: B}), (0.3, {}), (1.0, {2: A, 3: A})])
POINTS = all_points([2] * 4)
SHAPES = [(1, 2, 2), (2, 2, 3), (3, 2, 2), (2, 2, 1)]


def with_spectrum(rows, columns, spectrum, dtype):
    u, v = (np.linalg.qr(values((side, len(spectrum)), dtype, side))[0] for side in (rows, columns))
    return [u * spectrum @ v.T]


def generic(dtype):
    return [values(shape, dtype, at) for at, shape in enumerate(SHAPES)]


def padded(dtype):
    """A product state with an entry of zero on each site, on bonds that it does not use."""
    cores = [np.zeros(shape, dtype) for shape in SHAPES]
    for at, core in enumerate(cores):
        core[0, 0, 0] = values((), dtype, at)
    return cores


INPUTS = {
    "wide": partial(with_spectrum, 3, 4, [3, 2, 1]),
    "tall": partial(with_spectrum, 5, 3, [3, 2, 1]),
    "long": partial(with_spectrum, 4, 130, [4, 3, 2, 1]),
    "wide, equal": partial(with_spectrum, 3, 4, [2, 2, 2]),
    "tall, equal": partial(with_spectrum, 5, 3, [2, 2, 2]),
    "pairs": partial(with_spectrum, 5, 4, [2, 2, 1, 1]),
    "rank 2": partial(with_spectrum, 5, 4, [2, 1]),
    "wide, rank 1": partial(with_spectrum, 3, 4, [2]),
    "wide, zero": partial(with_spectrum, 3, 4, [0]),
    "generic": generic,
    "product": lambda dtype: [values((1, 2, 1), dtype, at) for at in range(4)],
    "padded": padded,
    "zero": lambda dtype: [0 * generic(dtype)[0], *generic(dtype)[1:]],
    "vectors": lambda dtype: list(values((4, 2), dtype)),
    "array": lambda dtype: [values((2,) * 4, dtype)],
    "matrices": lambda dtype: list(values((2, 2, 2), dtype)),
    "number": lambda dtype: [values((), dtype) * 5],
}
FULL_RANK = ["wide", "tall", "long", "wide, equal", "tall, equal", "pairs"]
EXACT = [*FULL_RANK, "wide, rank 1", "wide, zero"]
STATES = ["generic", "product", "padded"]
TREES = [*STATES, "zero"]


def fixed(backend="torch"):
    return tg.Tree.random([2] * 4, 2, dtype=complex, seed=3).to(backend)


def of_tree(call):
    return lambda *cores: call(tg.Tree.from_cores(cores))


def dense(call):
    return of_tree(lambda tree: call(tree).to_dense())


def product(factors):
    return factors.left @ factors.right


def split(matrix, **options):
    network = tg.Network({"A": tg.Tensor(matrix, "i j")})
    return network.apply(tg.split(network, "A", "i", **options)).contract().data


def swept(tree, nodes, factoriser):
    for block in tg.sweep(tree, nodes):
        block.commit(block.tensor * 1.5, factoriser)
    return tree


def effective(tree):
    block = next(tg.sweep(tree))
    return tg.Environments(tree, H).effective(block)(block.tensor.data)


def joined(matrix):
    vectors = tg.Vectors(tg.Tensor(1e9 * matrix.T, ["j", tg.SAMPLE]))
    found = tg.join(tg.Tensor(matrix, "i j"), [vectors], "i")
    return found.tensor.data * torch.exp(found.log_scale) / 1e9


def arithmetic(matrix):
    tensor = tg.Tensor(matrix, "i j").to(dtype=complex).rename({"j": "k"})
    mixed = tensor.norm() * tensor.conj() - tensor.transpose("k i") / tensor.norm()
    return mixed.matrix("k"), mixed.select({"i": True}).data


def log_evaluated(tree):
    found, logs = tree.log_evaluate(POINTS)
    return found * torch.exp(logs)


FLOWS = {
    "qr": (lambda m: product(tg.linalg.qr(m)), EXACT),
    "qr factors": (lambda m: tg.linalg.qr(m)[:2], ["wide", "tall"]),
    "truncated_svd": (lambda m: product(tg.linalg.truncated_svd(m)), EXACT),
    "svd factors": (lambda m: tuple(map(abs, tg.linalg.truncated_svd(m)[:2])), ["wide", "tall"]),
    "max_bond": (
        lambda m: product(tg.linalg.truncated_svd(m, 2)),
        ["wide", "tall", "long", "pairs", "rank 2"],
    ),
    "tol": (lambda m: product(tg.linalg.truncated_svd(m, tol=0.3)), ["tall", "rank 2"]),
    "widened": (lambda m: product(tg.linalg.widened(tg.linalg.qr(m), m[:, :1] ** 2)), ["tall"]),
    "split": (split, EXACT),
    "split by qr": (partial(split, method="qr"), EXACT),
    "factor": (lambda m: tg.contract(*tg.factor(tg.Tensor(m, "i j"), "j")[:2]).data, ["wide"]),
    "Tensor.norm": (lambda m: tg.Tensor(m, "i j").norm(), ["wide", "rank 2"]),
    "tiny Tensor.norm": (lambda m: tg.Tensor(m * 1e-200, "i j").norm() * 1e200, ["wide"]),
    "Tensor arithmetic": (arithmetic, ["wide"]),
    "join": (joined, ["wide"]),
    "product": (lambda *v: tg.Tree.product(v, "balanced").to_dense(), ["vectors"]),
    "scaled product": (
        lambda a, b, c, d: tg.Tree.product(
            [a * 1e-200, b * 1e-200, c * 1e200, d * 1e200], "balanced"
        ).to_dense(),
        ["vectors"],
    ),
    "from_dense": (lambda x: tg.Tree.from_dense(x, "balanced").to_dense(), ["array"]),
    "cut from_dense": (lambda x: tg.Tree.from_dense(x, max_bond=2).to_dense(), ["array"]),
    "to_dense": (dense(lambda t: 1e3 * t.rename({0: "a"}).conj().to(dtype=complex)), TREES),
    "to_cores": (of_tree(lambda t: tuple((t * 100).to_cores())), ["generic"]),
    "norm": (of_tree(tg.Tree.norm), STATES),
    "norm of a canonical tree": (of_tree(lambda t: t.canonical(1).norm()), ["generic"]),
    "log_norm": (of_tree(lambda t: (t * 1e300 * 1e300).log_norm()), STATES),
    "normalised": (dense(tg.Tree.normalised), STATES),
    "over its norm": (dense(lambda t: t / t.norm()), ["generic"]),
    "canonical": (dense(lambda t: t.canonical(2)), ["generic", "product"]),
    "compress": (dense(lambda t: t.compress()[0]), ["generic", "product"]),
    "compress to 1": (dense(lambda t: t.compress(1)[0]), STATES),
    "compress to 2": (dense(lambda t: (t + t).compress(2)[0]), ["generic"]),
    "inner": (of_tree(lambda t: (t * 100).inner(fixed())), TREES),
    "sum": (of_tree(lambda t: t.sum({1: [0.5, 2]})), TREES),
    "weights": (lambda a, b, *_: fixed().sum({0: a, 3: b}), ["vectors"]),
    "+": (dense(lambda t: fixed() - 3 * t + t), TREES),
    "*": (dense(lambda t: t * t), TREES),
    "times a number": (lambda x: (x * fixed() + fixed() / x).to_dense(), ["number"]),
    "apply": (dense(lambda t: t.apply(H)), TREES),
    "evaluate": (of_tree(lambda t: t.evaluate(POINTS)), TREES),
    "log_evaluate": (of_tree(log_evaluated), STATES),
    "expectation": (of_tree(lambda t: t.expectation(H)), STATES),
    "one product": (of_tree(lambda t: t.expectation({0: A, 3: B})), STATES),
    "its matrices": (lambda a, b: fixed().expectation({0: a, 3: b}), ["matrices"]),
    "expectations": (of_tree(lambda t: t.expectations(A)), STATES),
    "densities": (of_tree(lambda t: tuple(t.densities().values())), STATES),
    "marginals": (of_tree(lambda t: tuple(t.marginals({1: 0}).values())), STATES),
    "commit": (dense(lambda t: swept(t, 1, tg.linalg.qr)), ["generic", "product"]),
    "commit a pair": (
        dense(lambda t: swept(t, 2, partial(tg.linalg.truncated_svd, max_bond=2))),
        ["generic"],
    ),
    "Environments": (of_tree(lambda t: tg.Environments(t, H).expectation().data), TREES),
    "effective": (of_tree(lambda t: effective(t.to(dtype=complex))), ["generic"]),
    "Overlaps": (
        of_tree(lambda t: tg.Overlaps(t, fixed()).projection(next(tg.sweep(t))).data),
        ["generic"],
    ),
}
RAISES = {
    "svd": (tg.linalg.svd, ["wide"]),
    "leading_svd": (lambda m: tg.linalg.leading_svd(m, 2), ["wide"]),
    "eigh": (lambda m: tg.linalg.eigh(m @ m.conj().T), ["wide"]),
    "truncate": (lambda m: tg.linalg.truncate(abs(m[0]), 1, 0), ["wide"]),
    "dot": (lambda m: tg.linalg.dot(m, m), ["wide"]),
    "lanczos": (lambda m: tg.linalg.lanczos(lambda x: abs(m) * x, abs(m).detach()), ["wide"]),
    "conjugate_gradient": (lambda m: tg.linalg.conjugate_gradient(lambda x: x, m), ["wide"]),
    "Directions": (lambda m: tg.linalg.Directions().after(m), ["wide"]),
    "pivoted_lu": (tg.linalg.pivoted_lu, ["tall"]),
    "maxvol": (tg.linalg.maxvol, ["tall"]),
    "qr of low rank": (tg.linalg.qr, ["rank 2"]),
    "split of low rank": (split, ["rank 2"]),
    "cut at no gap": (partial(split, max_bond=2), ["tall, equal", "wide, rank 1"]),
    "canonical of low rank": (of_tree(lambda t: t.canonical(3)), ["padded"]),
    "compress of low rank": (of_tree(lambda t: (t + t).compress()), ["padded"]),
    "entropy": (lambda m: tg.entropy(abs(m[0])), ["wide"]),
    "entropies": (of_tree(tg.Tree.entropies), ["generic"]),
    "correlations": (of_tree(lambda t: t.correlations(A)), ["generic"]),
    "matrix of correlations": (lambda a, b: fixed().correlations(A, b), ["matrices"]),
    "matrix of expectations": (lambda a, b: fixed().expectations(a), ["matrices"]),
    "matrix of an OpSum": (lambda a, b: tg.OpSum([(1, {0: tg.Tensor(a, "i j")})]), ["matrices"]),
    "coefficient": (lambda x: tg.models.ising(3, field=x), ["number"]),
    "OpSum times a number": (lambda x: x * H, ["number"]),
    "number for a NumPy tree": (lambda x: fixed("numpy") * x, ["number"]),
    "weights for a NumPy tree": (lambda a, *_: fixed("numpy").sum({0: a}), ["vectors"]),
    "move to another library": (lambda m: tg.Tensor(m, "i j").to("stand-in"), ["wide"]),
    **{
        f"Distribution.{name}": (
            of_tree(lambda t, name=name: getattr(tg.Distribution(t), name)(POINTS)),
            ["generic"],
        )
        for name in ("log_probabilities", "marginals", "bond_information")
    },
}
CASES = [(name, kind) for name, (_, kinds) in (FLOWS | RAISES).items() for kind in kinds]


def parts_of(result):
    return result if isinstance(result, tuple) else (result,)


def flat(result):
    parts = [part.numpy(force=True) if torch.is_tensor(part) else part for part in parts_of(result)]
    return np.concatenate([np.ravel(part) for part in parts])


def gradcheck(call, inputs):
    """With one input and one output, since each more costs several calls."""

    def mixed(vector):
        pieces = vector.split([array.numel() for array in inputs])
        result = call(*map(torch.Tensor.reshape_as, pieces, inputs))
        entries = torch.cat([part.reshape(-1) for part in parts_of(result)])
        return (entries * torch.tensor(values(len(entries), complex))).sum().real

    vector = torch.cat([array.detach().reshape(-1) for array in inputs]).requires_grad_()
    options = {"fast_mode": True, "check_undefined_grad": False}
    return torch.autograd.gradcheck(mixed, vector, atol=1e-7, rtol=1e-5, **options)


@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize(("name", "kind"), CASES)
def test_a_gradient_flows_or_the_call_says_to_detach(name, kind, dtype):
    inputs = [torch.tensor(array, requires_grad=True) for array in INPUTS[kind](dtype)]
    if name in RAISES:
        with pytest.raises(ValueError, match="detach"):
            RAISES[name][0](*inputs)
        with torch.no_grad():
            RAISES[name][0](*inputs)
        return
    call = FLOWS[name][0]
    result = call(*inputs)
    assert all(part.requires_grad for part in parts_of(result))
    with torch.no_grad():
        np.testing.assert_allclose(flat(result), flat(call(*inputs)), rtol=1e-10, atol=1e-10)
    assert gradcheck(call, inputs)


@pytest.mark.parametrize("topology", ["chain", "balanced"])
def test_a_tree_in_training_is_not_taken_for_canonical(topology):
    tree = tg.Tree.random([2] * 6, 3, topology).to("torch")
    leaves = [tensor.data.requires_grad_() for tensor in tree.tensors]
    expected = torch.autograd.grad(torch.linalg.vector_norm(tree.to_dense()), leaves)
    for found, wanted in zip(torch.autograd.grad(tree.norm(), leaves), expected, strict=True):
        torch.testing.assert_close(found, wanted)
    with torch.no_grad():
        leaves[tree.centre - 1] *= 3
        assert tree.norm() == pytest.approx(3)
    assert tree.to("numpy").norm() == pytest.approx(3)
    assert tree.sample(4, {0: 1}, seed=0).shape == tg.Distribution(tree).sample(4).shape


def test_a_long_chain_has_finite_gradients_in_single_precision():
    cores = [values((min(at, 1) + 1, 2, 1 + (at < 79)), "f", at) * 9 for at in range(80)]
    leaves = [torch.tensor(core, requires_grad=True) for core in cores]
    tree, terms = tg.Tree.from_cores(leaves), tg.models.ising(80)
    energy = tree.expectation(terms)
    assert energy.item() == pytest.approx(tree.to("numpy", float).expectation(terms), 1e-3)
    # The logarithm of the norm has degree 1 in each core, and an expectation degree 0.
    slopes = torch.autograd.grad(tree.log_norm() + energy, leaves)
    degrees = [(slope * leaf).sum().item() for slope, leaf in zip(slopes, leaves, strict=True)]
    np.testing.assert_allclose(degrees, 1, atol=0.02)


def test_a_second_derivative_is_right_or_raises():
    cores = [torch.tensor(core, requires_grad=True) for core in generic(float)]
    assert torch.autograd.gradgradcheck(of_tree(tg.Tree.norm), cores, fast_mode=True)
    with pytest.raises(ValueError, match="second derivative"):
        torch.autograd.functional.hessian(lambda m: split(m).sum(), torch.tensor(values((2, 3))))


def test_an_entry_that_plain_arithmetic_loses_is_refused():
    cores = [[[[1e200, 1e-200]]], [[[0.0]], [[1e200]]]]
    leaves = [torch.tensor(np.array(core), requires_grad=True) for core in cores]
    with pytest.raises(ValueError, match="detach"):
        tg.Tree.from_cores(leaves, [0, 1]).rooted(1).evaluate([[0, 0]])
