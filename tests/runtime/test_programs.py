import math
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tngraph as tg
from tests import device
from tests.oracles import assert_close, dense, filled, lattice, shapes, values
from tngraph.support.cache import Cache


@settings(max_examples=250)
@given(
    shapes(4, (1, 2, 3, 5, 9)), st.sampled_from("fdFD"), st.sampled_from([math.inf, 20]), st.data()
)
def test_fused_kernels_on_any_layout(fused, shape, dtype, largest, data):
    network = filled(*shape, dtype)
    arrays = []
    for array in network.arrays:
        order = data.draw(st.permutations(range(array.ndim)))
        flip = (*[slice(None, None, data.draw(st.sampled_from([1, -1])))] * array.ndim, ...)
        arrays.append(array.transpose(order)[flip].copy()[flip].transpose(np.argsort(order)))
    program = tg.plan(*shape, largest=largest).compile(dtype)
    assert_close(program(*arrays), dense(network.to(dtype=np.promote_types(dtype, float))))


@given(shapes(), st.sampled_from([math.inf, 2]))
def test_fused_reverse_pass_and_max_product(fused, shape, largest):
    network, plan = filled(*shape, positive=True), tg.plan(*shape, largest=largest)
    for index, marginal in network.marginals(plan).items():
        assert_close(marginal, dense(network, [index]) / dense(network, []))
    best = network.max_product(plan).log_value
    assert math.exp(best) == pytest.approx(dense(network, network.sizes).max())


@given(shapes(), st.sampled_from([math.inf, 2]), st.data())
def test_constants(shape, largest, data):
    network, plan = filled(*shape), tg.plan(*shape, largest=largest)
    fixed = data.draw(st.sets(st.sampled_from(list(network))))
    constants = {at: network[at].data.copy() for at in fixed}
    program = plan.compile(constants=constants)
    for array in constants.values():
        array[...] = 0
    variables = {at: tensor.data for at, tensor in network.items() if at not in fixed}
    assert_close(pickle.loads(pickle.dumps(program))(*variables.values()), dense(network))
    expected = network.gradients()
    for at, gradient in zip(variables, program.gradients(*variables.values()), strict=True):
        assert_close(gradient, expected[at])


def test_the_constant_part_is_computed_once():
    chain = filled([[at, at + 1] for at in range(9)], [0, 9], dict.fromkeys(range(10), 4)).to(
        "stand-in"
    )
    plan = chain.plan(path=[(0, 1), *((0, left) for left in range(7, 0, -1))])
    program = plan.compile(constants=dict(enumerate(chain.arrays[:-1])))
    device.counts.clear()
    result = program(chain.arrays[-1])
    assert device.counts["launches"] == 1
    assert_close(result, dense(chain))


@pytest.mark.parametrize("side", [3, 6])
def test_eight_threads_share_a_program_and_the_cache(fused, side):
    network, expected = lattice(side, 4)
    program = network.plan().compile()

    def work(scale):
        first = scale * network.arrays[0]
        name, tensor = next(iter(network.items()))
        scaled = tg.Network({**network, name: scale * tensor})
        return program(first, *network.arrays[1:]) + scaled.contract().data

    with ThreadPoolExecutor(8) as pool:
        assert_close(np.array(list(pool.map(work, range(64)))), 2 * np.arange(64) * expected)


def test_a_program_checks_its_arrays():
    program = tg.plan(["ij", "jk"], "ik", dict.fromkeys("ijk", 2)).compile("float64")
    a = values((2, 2))
    assert_close(program(a.astype("f"), [[1, 0], [0, 1]]), a, 1e-6)
    with pytest.raises(ValueError, match="index 'k' has size 3 on input 1"):
        program(a, values((2, 3)))
    with pytest.raises(ValueError, match="takes 2 arrays"):
        program(a)
    with pytest.raises(TypeError, match="input 0 is complex128"):
        program(1j * a, a)


def test_the_cache_is_bounded():
    cache = Cache(10)
    for key in range(100):
        cache.put(key, key, weight=3)
    assert list(cache) == [97, 98, 99]


def test_autograd_flows_through():
    torch = pytest.importorskip("torch")
    shape = [[0, 1, 1], [1, 2], [2, 3], [3, 1]], [0], dict.fromkeys(range(4), 3)
    for largest, scale in ((math.inf, 1), (3, 1), (3, 1e200)):
        plan = tg.plan(*shape, largest=largest)
        arrays = [torch.tensor(a, requires_grad=True) for a in filled(*shape, complex).arrays]

        def value(*arrays, plan=plan, scale=scale):
            scaled = [
                a * s for a, s in zip(arrays, [scale, scale, 1 / scale, 1 / scale], strict=True)
            ]
            return tg.Network(list(map(tg.Tensor, scaled, shape[0])), shape[1]).contract(plan).data

        assert torch.autograd.gradcheck(value, arrays, fast_mode=True)


def test_gradients_of_chosen_arrays():
    a, b, c = (np.random.default_rng(at).random((3, 3)) for at in range(3))
    plan = tg.plan(["ij", "jk", "ki"], "", dict.fromkeys("ijk", 3))
    for program, arrays in ((plan.compile(), (a, b, c)), (plan.compile(constants={0: a}), (b, c))):
        for _ in range(2):  # the second call takes a shortcut
            (found,) = program.gradients(*arrays, of=[len(arrays) - 1])
            assert_close(found, (a @ b).T)


def test_a_tiny_job_is_the_same_before_and_after_it_is_planned():
    a, b, c = (values(shape, seed=at) for at, shape in enumerate([(9, 10), (10, 11), (11, 7)]))
    for _ in range(30):
        assert_close(tg.einsum("ij,jk,kl", a, b, c), a @ b @ c)
