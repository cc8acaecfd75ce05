"""PyTorch's gradients through every way to contract, against finite differences."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tngraph as tg
from tests.oracles import assert_close, dense, filled
from tests.pools import CopyingPool

torch = pytest.importorskip("torch")
SHAPE = [[0, 1, 1], [1, 2], [2, 3, 4], [3, 1]], [0], dict.fromkeys(range(5), 2)
SLICED, BOUNDED = tg.plan(*SHAPE, largest=2), tg.plan(*SHAPE, largest=2, memory="1MB")


def network(arrays, exponent=0):
    return tg.Network(list(map(tg.Tensor, arrays, SHAPE[0])), SHAPE[1], exponent)


def extreme(arrays):
    return network([a * s for a, s in zip(arrays, [1e200, 1e200, 1e-200, 1e-200], strict=True)])


def joined(results):
    arrays = [result.data if isinstance(result, tg.Tensor) else result for result in results]
    return torch.cat([array.reshape(-1) for array in arrays])


def unscaled(value, log_scale):
    return value.data * np.exp(log_scale)


def rewritten(arrays, rewrite):
    whole = network(arrays)
    return whole.apply(rewrite(whole)).contract().data


def on_threads(arrays):
    with ThreadPoolExecutor(2) as pool:
        return network(arrays).contract(SLICED, executor=pool).data


def program(plan, arrays, constants=()):
    compiled = plan.compile(network(arrays).dtype, "torch", {at: arrays[at] for at in constants})
    return compiled, [array for at, array in enumerate(arrays) if at not in constants]


def called(compiled, arrays):
    return compiled(*arrays)


CALLS = {
    "contract": lambda a: network(a).contract().data,
    "sliced": lambda a: network(a).contract(SLICED).data,
    "extreme": lambda a: extreme(a).contract(SLICED).data,
    "exponent": lambda a: network(a, 3).contract(memory="1MB").data,
    "bounded and extreme": lambda a: extreme(a).contract(BOUNDED).data,
    "threads": on_threads,
    "processes": lambda a: network(a).contract(SLICED, executor=CopyingPool()).data,
    "scaled": lambda a: unscaled(*network(a, 2).contract_scaled()),
    "scaled on workers": lambda a: unscaled(
        *network(a, 2).contract_scaled(SLICED, executor=CopyingPool())
    ),
    "gradients": lambda a: joined(network(a).gradients().values()),
    "gradients on workers": lambda a: joined(
        network(a).gradients(SLICED, executor=CopyingPool()).values()
    ),
    "marginals": lambda a: joined(network(a).marginals().values()),
    "bounded marginals": lambda a: joined(network(a).marginals(memory="1MB").values()),
    "einsum": lambda a: tg.einsum("abb,bc,cde,db->a", *a),
    "by names": lambda a: tg.contract(*network(a).values(), output=[0]).data,
    "bind": lambda a: tg.bind(*network(a).values(), output=[0])(a[0]),
    "program": lambda a: called(*program(SLICED, a)),
    "bounded program": lambda a: called(*program(BOUNDED, a)),
    "constants": lambda a: called(*program(BOUNDED, a, [1, 2, 3])),
    "program's gradients": lambda a: joined(program(BOUNDED, a)[0].gradients(*a, of=[0, 2, 0])),
    "fuse": lambda a: rewritten(a, lambda whole: tg.fuse(whole, 1, 2)),
    "split": lambda a: rewritten(a, lambda whole: tg.split(whole, 2, [2])),
    "simplify": lambda a: extreme(a).simplify().contract().data,
    "select": lambda a: network(a).select({2: 1}).contract().data,
    "bra": lambda a: (network(a).bra() @ network(a)).contract().data,
}


def tracked(dtypes):
    arrays = [filled(*SHAPE, dtype).arrays[at] + 2 for at, dtype in enumerate(dtypes)]
    return [torch.tensor(array, requires_grad=True) for array in arrays]


@pytest.mark.slow
@pytest.mark.parametrize("dtypes", ["dddd", "DdDD"])
@pytest.mark.parametrize("name", CALLS)
def test_first_and_second_derivatives(name, dtypes):
    def call(*arrays):
        return CALLS[name](arrays)

    torch.manual_seed(0)
    assert call(*tracked(dtypes)).requires_grad
    assert torch.autograd.gradcheck(call, tracked(dtypes), fast_mode=True)
    if name != "split":  # which refuses a second derivative
        assert torch.autograd.gradgradcheck(call, tracked(dtypes), fast_mode=True)


def test_a_resumed_checkpoint_and_a_tensor_given_twice(tmp_path):
    x = torch.tensor([1.0, 2.0, 3.0], requires_grad=True)
    for create_graph in (False, True):
        value = tg.Network([tg.Tensor(x, "i")] * 2).contract(checkpoint=tmp_path / "run")
        (gradient,) = torch.autograd.grad(value.data, x, create_graph=create_graph)
        assert gradient.tolist() == [2, 4, 6]


def test_a_zero_value_has_a_gradient():
    x = torch.zeros((), dtype=torch.float64, requires_grad=True)
    tg.Network([tg.Tensor(x), tg.Tensor(torch.tensor(3.0))], exponent=4).contract().data.backward()
    assert x.grad.item() == 48


@pytest.mark.parametrize(
    "name", ["contract", "sliced", "extreme", "marginals", "gradients", "program", "simplify"]
)
def test_function_transformations(name):
    first, *others = (array.detach() for array in tracked("dddd"))

    def call(array):
        return CALLS[name]([array, *others])

    batch = torch.stack([first, 3 * first + 1])
    assert_close(torch.vmap(call)(batch), torch.stack(list(map(call, batch))).numpy())
    jacobian = torch.autograd.functional.jacobian(call, first).numpy()
    assert_close(torch.func.jacrev(call)(first), jacobian)
    assert_close(torch.func.jacfwd(call)(first), jacobian)


@pytest.mark.parametrize("method", ["qr", "svd"])
def test_function_transformations_are_refused_by_name_in_a_split(method):
    def loss(array):
        whole = tg.Network([tg.Tensor(array, "i j")], ())
        return whole.apply(tg.split(whole, 0, "i", method)).contract().data

    with pytest.raises(tg.linalg.GradientError, match="torch.func"):
        torch.func.grad(loss)(tracked("dd")[1].detach())


def test_forward_derivatives_are_not_lost_on_workers():
    first, *others = (array.detach() for array in tracked("dddd"))
    with torch.autograd.forward_ad.dual_level(), pytest.raises(NotImplementedError, match="jvp"):
        CALLS["processes"]([torch.autograd.forward_ad.make_dual(first, first), *others])


@pytest.mark.parametrize("name", ["contract", "sliced", "einsum", "program"])
def test_autocast_does_not_change_the_dtype(name):
    arrays = [array.detach() for array in tracked("ffff")]
    with torch.autocast("cpu"):
        found = CALLS[name](arrays)
    assert found.dtype == torch.float32
    assert_close(found, dense(network(arrays)), 1e-6)


def test_a_program_takes_lazy_conjugates_and_plain_tensors_in_turn():
    a = tracked("DD")[1].detach()
    compiled = tg.plan(["ij", "jk"], "ik", dict.fromkeys("ijk", 2)).compile(complex, "torch")
    for first in (a.conj(), a, a.conj()):
        assert_close(compiled(first, a), (first @ a).numpy())


def test_where_autograd_cannot_follow_it_says_so():
    entries = [[1, 1e-200]] * 3 + [[1e-300, 1e300]] * 2
    arrays = [torch.tensor(vector, dtype=torch.float64, requires_grad=True) for vector in entries]
    with pytest.raises(OverflowError, match="autograd cannot follow"):
        tg.Network([tg.Tensor(array, "i") for array in arrays]).contract([(0, 1)] * 4)
    with pytest.raises(tg.linalg.GradientError):
        tg.einsum("i,i", *arrays[:2], backend="stand-in")
