import math
import pickle
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tngraph as tg
from tests import device
from tests.oracles import assert_close, dense, filled, lattice, shapes, terms_size, values


@settings(max_examples=6 * settings().max_examples)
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
    expected = dense(network.to(dtype=np.promote_types(dtype, float)))
    assert_close(program(*arrays), expected.astype(dtype), least=terms_size(network))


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
    assert_close(
        pickle.loads(pickle.dumps(program))(*variables.values()),
        dense(network),
        least=terms_size(network),
    )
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


def test_a_constant_output_is_not_added_once_for_each_chunk(fused):
    terms, sizes = ["na", "nb", "abx", "xy", "yz"], {"n": 30_000, **dict.fromkeys("abxyz", 12)}
    first, second, core, left, right = (values([sizes[i] for i in t], seed=len(t)) for t in terms)
    plan = tg.plan(terms, "nz", sizes, path=[(0, 1), (1, 2), (0, 1), (0, 1)])
    program = plan.compile(constants={0: first, 1: second, 3: left, 4: right})
    pairs = (first[:, :, None] * second[:, None]).reshape(-1, 144)
    assert_close(program(core), pairs @ core.reshape(144, 12) @ left @ right)


def test_a_long_index_may_be_summed_among_the_constants(fused):
    long, batch = values(200_000), values((3000, 2, 2))
    plan = tg.plan(
        ["n", "n", "n", "bij", "bjk"], "bik", {"n": 200_000, "b": 3000, **dict.fromkeys("ijk", 2)}
    )
    program = plan.compile(constants=dict.fromkeys(range(3), long))
    assert_close(program(batch, batch), (long**3).sum() * batch @ batch, 1e-10)


def test_a_program_does_not_outlive_its_last_reference():
    program = tg.plan(["ij", "jk"], "ik", dict.fromkeys("ijk", 3)).compile(constants={0: np.eye(3)})
    program(np.eye(3))
    constant = weakref.ref(program._folded[0])
    del program
    assert constant() is None


def test_gradients_of_chosen_arrays():
    a, b, c = (np.random.default_rng(at).random((3, 3)) for at in range(3))
    plan = tg.plan(["ij", "jk", "ki"], "", dict.fromkeys("ijk", 3))
    for program, arrays in ((plan.compile(), (a, b, c)), (plan.compile(constants={0: a}), (b, c))):
        for _ in range(2):  # the second call takes a shortcut
            (found,) = program.gradients(*arrays, of=[len(arrays) - 1])
            assert_close(found, (a @ b).T)
    first, again = plan.compile().gradients(a, b, c, of=[0, -3])
    assert not np.shares_memory(first, again)
    assert_close(np.array([first, again]), [(b @ c).T] * 2)
    with pytest.raises(ValueError, match="positions among 3"):
        plan.compile().gradients(a, b, c, of=[3])


@pytest.mark.parametrize("tier", ["eager", "fused"])
@pytest.mark.parametrize("equation", ["ij->j", "ij,ij->j", "ij,ik->jk", "ij,ij->"])
def test_a_long_sum_in_single_precision(tier, equation):
    tall = np.full((2_000_000, 2), 0.1, np.float32)
    operands = [tall] * (1 + equation.count(","))
    with tg.tier(tier):
        found = tg.einsum(equation, *operands)
    assert found.dtype == np.float32
    assert_close(
        found, np.einsum(equation, *operands, dtype=float), 1e-3
    )  # one running sum is off by 0.01


def test_a_tiny_job_is_the_same_before_and_after_it_is_planned():
    a, b, c = (values(shape, seed=at) for at, shape in enumerate([(9, 10), (10, 11), (11, 7)]))
    for _ in range(30):
        assert_close(tg.einsum("ij,jk,kl", a, b, c), a @ b @ c)
