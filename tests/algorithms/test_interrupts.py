"""Ctrl-C stops every algorithm, wherever it comes, and leaves a sound result on the exception."""

import inspect
import itertools
import re
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV

import tngraph as tg
from tests.oracles import all_points, assert_close, sparse_operator, tree_array, values
from tngraph import algorithms as ta

X, Z = np.array([[0.0, 1], [1, 0]]), np.diag([1.0, -1])
TERMS = [(1, {a: s, (a + 1) % 6: s}) for a in range(6) for s in (X, Z)]
GRID = ta.Quantics((2, 3), 12)
WATCHED = re.compile(r"[/\\](algorithms|trees)[/\\]")


def ctrl_c_at(number, answer=lambda *_: None):
    """A function that is interrupted in its call of this number, counted from 1."""

    def function(*arguments):
        function.calls += 1
        if function.calls == number:
            signal.raise_signal(signal.SIGINT)
        return answer(*arguments)

    function.calls = 0
    return function


@pytest.fixture(autouse=True)
def usual_handler():
    """A shell's background job starts with SIGINT ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def result_of(job, *arguments, **options):
    with pytest.raises(KeyboardInterrupt) as caught:
        job(*arguments, **options)
    assert caught.type is KeyboardInterrupt and not hasattr(caught.value, "__notes__")
    return caught.value.result


def traced(job, hook):
    """Call the hook wherever the algorithms or the trees enter a function."""

    def trace(frame, *_):
        code = frame.f_code
        if code.co_flags & inspect.CO_GENERATOR:  # a closing generator drops exceptions
            return
        if code.co_filename != __file__ and WATCHED.search(code.co_filename):
            hook()

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        return job()
    finally:
        sys.settrace(before)


def results_throughout(job, count=12):
    """The result at points all through the job, and more of them near its start and its end."""
    job()  # so that caches are as full in each later run
    traced(job, counter := ctrl_c_at(0))
    shares = [0.001, 0.01, *np.linspace(0.03, 0.97, count - 3), 0.99]
    for share in shares:
        yield result_of(traced, job, ctrl_c_at(max(int(share * counter.calls), 2)))


# The engine


@pytest.mark.parametrize(("nodes", "between"), [(1, False), (2, False), (2, True)])
def test_leaving_a_sweep_of_nodes_runs_no_clean_up_that_could_drop_a_ctrl_c(nodes, between):
    held = [iter(tg.sweep(tg.Tree.random([2] * 4, 2), nodes, between))]
    next(held[0])
    traced(held.clear, counter := ctrl_c_at(0))
    assert counter.calls == 0


def test_a_run_stops_with_or_without_a_result():
    def job(attach):
        with tg.Iterations("job", 5, ctrl_c_at(2)) as run:
            if attach:
                run.result = lambda: (run.reason, len(run.history))
            for _ in run:
                run.record()
        pytest.fail("the program went on")

    assert result_of(job, False) is None
    assert result_of(job, True) == ("interrupted", 2)


@pytest.mark.parametrize("finish", [lambda: 1 / 0, lambda: signal.raise_signal(signal.SIGINT)])
def test_it_stops_even_if_the_result_cannot_be_finished(finish):
    with pytest.raises(KeyboardInterrupt), tg.Iterations("job", 1) as run:
        run.result = finish
        raise KeyboardInterrupt


def test_an_inner_run_does_not_lend_its_result():
    def scan(points):
        return ta.dmrg(tg.OpSum(TERMS), callback=ctrl_c_at(1))

    assert isinstance(result_of(ta.tci, scan, [2, 2]), ta.Cross)
    assert result_of(ta.minimise, scan, [2, 2]) is None
    assert result_of(ta.Regressor(features=scan).fit, values((9, 2)), values(9)) is None


@pytest.mark.skipif(sys.platform == "win32", reason="it has no death by a signal")
def test_python_ends_by_the_signal():
    program = (
        "import signal, tngraph as tg\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "with tg.Iterations('job', 1): signal.raise_signal(signal.SIGINT)"
    )
    ended = subprocess.run([sys.executable, "-c", program], capture_output=True)
    assert ended.returncode == -signal.SIGINT


def test_the_manuals_algorithm():
    page = (Path(__file__).parents[2] / "docs" / "extending.md").read_text()
    names = {}
    exec(page.split("```python")[1].split("```")[0], names)
    start = tg.Tree.random([2] * 6, 4)
    state, history = result_of(names["evolve"], tg.OpSum(TERMS), start, 1, callback=ctrl_c_at(2))
    assert history[1]["energy"] == pytest.approx(state.expectation(tg.OpSum(TERMS)))


# Functions


def assert_true_energy(result, max_bond):
    state = tree_array(result.state).ravel()
    assert state @ state == pytest.approx(1) and result.state.max_bond <= max_bond
    matrix = sparse_operator(TERMS, result.state.dims)
    assert result.energy == pytest.approx(state @ matrix @ state, abs=1e-10)


@pytest.mark.parametrize("options", [{}, {"nodes": 1, "topology": "random"}, {"regroup": True}])
def test_dmrg(options):
    H = tg.OpSum(TERMS)
    found = list(results_throughout(lambda: ta.dmrg(H, 4, **options)))
    assert found[0] is None and all(found[len(found) // 2 :])
    for result in filter(None, found):
        assert result.reason == "interrupted" and not result.converged
        assert_true_energy(result, 4)


@pytest.mark.skipif(sys.platform == "win32", reason="it has no interval timer")
def test_dmrg_in_a_sector_also_within_its_kernels():
    H, sector = tg.models.hubbard(6), {"N": 6, "Sz": 0}
    exact = ta.dmrg(H, 64, sector=sector).energy

    def job(seconds):
        def arm(record):
            if record["sweep"] == 1:
                signal.setitimer(signal.ITIMER_REAL, seconds)
            while record["sweep"] == 2:  # it was quicker than the timer
                signal.pause()

        ta.dmrg(H, 64, sector=sector, callback=arm)

    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        for seconds in np.geomspace(1e-4, 3e-3, 30):
            result = result_of(job, seconds)
            assert result.reason == "interrupted"
            assert result.state.expectation(H) == pytest.approx(result.energy)
    finally:
        signal.signal(signal.SIGALRM, before)
    assert ta.dmrg(H, 64, sector=sector).energy == pytest.approx(exact)


def test_no_further_excited_state_is_begun():
    H = tg.OpSum(TERMS)
    sweeps = len(ta.dmrg(H, 8).history)
    ground, excited = result_of(ta.excited_states, H, 3, 8, callback=ctrl_c_at(sweeps + 1))
    assert ground.converged and (excited.reason, len(excited.history)) == ("interrupted", 1)
    for found in filter(None, results_throughout(lambda: ta.excited_states(H, 2, 8))):
        assert all(result.converged for result in found[:-1])
        assert_true_energy(found[-1], 8)


def wave(points):
    return np.cos(points.sum(axis=1))


def interrupted_results(job, f):
    """Of job(f, callback=), in the callback, in the function, and anywhere."""
    job(counter := ctrl_c_at(0, f))
    yield result_of(job, f, callback=ctrl_c_at(1))
    for number in (1, 2, counter.calls // 2, counter.calls):
        yield result_of(job, function := ctrl_c_at(number, f))
        assert function.calls == number
    yield from results_throughout(lambda: job(f))


def test_tci():
    found = list(interrupted_results(lambda f, **more: ta.tci(f, [3] * 6, **more), wave))
    assert all(found[:5]) and len(found[0].history) == 1
    for cross in filter(None, found):
        assert cross.reason == "interrupted" and not cross.converged
        assert cross.evaluations == len(cross.black_box)
        gaps = tree_array(cross.tree).ravel() - wave(all_points([3] * 6))
        assert abs(gaps).max() <= cross.error + 1e-12


def test_grid_functions():
    found = list(interrupted_results(GRID.interpolate, np.exp))
    assert found[0](2.5) == pytest.approx(np.exp(2.5))
    assert {f.cross.reason for f in found if f is not None} == {"interrupted"}
    for job in (found[0].fourier, found[0].fft, found[0].extremes):
        assert not any(results_throughout(job, 5))


def test_integrals():
    def job(f, **more):
        return ta.integrate(f, [(0, 1)] * 2, **more)

    found = list(interrupted_results(job, wave))
    assert found[0] and found[1] is None and found[-1]
    for integral in filter(None, found):
        assert not integral.converged
        assert integral.value == pytest.approx(2 * np.cos(1) - np.cos(2) - 1)


@pytest.mark.parametrize("name", ["minimise", "maximise"])
def test_optima(name):
    def on_integers(f, **more):
        return getattr(ta, name)(f, [5] * 6, 1000, **more)

    def on_reals(f, **more):
        return getattr(GRID, name)(f, 1000, **more)

    for job, f in ((on_integers, wave), (on_reals, np.sin)):
        found = list(interrupted_results(job, f))
        assert found[0] and found[1] is None and found[-1]
        for optimum in filter(None, found):
            assert optimum.value == pytest.approx(f(optimum.point[None]).item())


def test_learn_rnn():
    truth = ta.UniformMPS(values(2), values((2, 2, 2)), values(2, seed=1))
    sequences = [values((length, 2), seed=at) for at, length in enumerate([1, 2, 3] * 20)]
    outputs = truth.evaluate(sequences)

    def job(callback=None):
        return ta.learn_rnn(sequences, outputs, 2, max_sweeps=3, callback=callback)

    for number in (1, 4):
        assert result_of(job, callback := ctrl_c_at(number)) is None
        assert callback.calls == number
    assert_close(result_of(job, ctrl_c_at(9)).evaluate(sequences), outputs, 1e-3)
    *earlier, last = results_throughout(job)
    assert_close(last.evaluate(sequences), outputs, 1e-3)
    assert all(model.rank <= 2 for model in filter(None, earlier))


# Estimators. Each has two sets of data, and a model of one cannot answer for the other.

TABLES = [(np.random.default_rng(0).integers(n, size=(60, n + 1)),) for n in (2, 3)]
LABELLED = [(values((40, n)), np.arange(40) % n) for n in (2, 3)]
STRINGS = [([a, a + b, b + b + a, a + b + a + b] * 6,) for a, b in ("ab", "xy")]
TREES = [([a, (a, b), ((a, b), b)] * 8,) for a, b in ("ab", "xy")]
ITERATIVE = [
    (ta.BornMachine(3, max_sweeps=3, early_stopping=True), TABLES),
    (ta.AdaptiveTree(3, max_sweeps=3), TABLES),
    (ta.ExactDMRG(max_sweeps=3), TABLES),
    (ta.Classifier(3, max_sweeps=3, early_stopping=True), LABELLED),
    (ta.Classifier(3, max_sweeps=2, solver="descent"), LABELLED),
    (ta.Regressor(3, max_sweeps=3), LABELLED),
    (ta.Classifier(max_sweeps=3), LABELLED),
    (ta.Regressor(features="one-hot", max_sweeps=3), [(X > 0, y) for X, y in LABELLED]),
    (ta.SpectralLearner(2, 10, max_sweeps=3), STRINGS),
    (ta.UniformBornMachine(2, max_sweeps=3), STRINGS),
    (ta.TreeLearner(2, max_sweeps=3), TREES),
]
DIRECT = [(ta.SketchedDensity(), TABLES), (ta.OverlapClassifier(), LABELLED)]


def named(value):
    return type(value).__name__ if hasattr(value, "fit") else ""


def answers(model, data):
    method = next(m for m in ("score_samples", "predict_proba", "predict") if hasattr(model, m))
    return getattr(model, method)(data[0])


@pytest.mark.slow
@pytest.mark.parametrize(("model", "data"), ITERATIVE, ids=named)
def test_an_estimator_keeps_its_fit_so_far(model, data, tmp_path):
    model = clone(model).set_params(callback=ctrl_c_at(2))
    assert result_of(model.fit, *data[0]) is model
    assert not model.converged_ and len(model.history_) == model.callback.calls == 2
    model.save(tmp_path / "model")
    assert_close(answers(model.load(tmp_path / "model"), data[0]), answers(model, data[0]))


@pytest.mark.slow
@pytest.mark.parametrize(("model", "data"), ITERATIVE + DIRECT, ids=named)
def test_a_refit_leaves_the_old_model_or_the_new(model, data):
    fitted, model = clone(model).fit(*data[0]), clone(model)
    expected = answers(fitted, data[0])

    def refit():
        model.__dict__ = vars(fitted).copy()
        model.fit(*data[1])

    kept = 0
    for result in results_throughout(refit):
        if result is None:
            assert_close(answers(model, data[0]), expected)
        else:
            assert result is model and not model.converged_
            assert np.isfinite(answers(model, data[1])).all()
            kept += 1
    assert kept or isinstance(model, ta.OverlapClassifier)


def test_a_fit_that_has_nothing_yet_or_fails_changes_nothing():
    model = ta.Classifier(features=ctrl_c_at(1))
    assert result_of(model.fit, *LABELLED[0]) is None
    with pytest.raises(NotFittedError):
        model.predict(LABELLED[0][0])
    expected = model.set_params(features="cosine").fit(*LABELLED[0]).predict(LABELLED[0][0])
    with pytest.raises(ValueError, match="solver"):
        model.set_params(solver="other").fit(*LABELLED[1])
    assert_close(model.predict(LABELLED[0][0]), expected)


def test_a_sketch_counts_whole_chunks():
    chunks = np.split(np.random.default_rng(0).integers(2, size=(300, 4)), 3)
    expected = [ta.SketchedDensity().fit(iter(chunks[:n])).score(chunks[0]) for n in (1, 2, 3)]
    model = ta.SketchedDensity()
    stream = map(ctrl_c_at(3, lambda chunk: chunk), chunks)
    assert result_of(model.fit, stream) is model and not model.converged_
    assert model.score(chunks[0]) == pytest.approx(expected[1])
    for number in itertools.count(2, 7):  # until the chunk gets through
        try:
            traced(lambda: model.partial_fit(chunks[2]), ctrl_c_at(number))
            break
        except KeyboardInterrupt:
            assert len(model.history_) == 2
    assert model.converged_ and model.score(chunks[0]) == pytest.approx(expected[2])


def test_a_search_stops():
    records = []

    def callback(record):
        records.append(record)
        if len(records) == 3:
            signal.raise_signal(signal.SIGINT)

    model = ta.Classifier(max_sweeps=2, callback=callback)
    search = GridSearchCV(model, {"max_bond": [2, 3, 4]}, cv=2)
    assert len(result_of(search.fit, *LABELLED[0]).history_) == 1
    assert len(records) == 3 and not hasattr(search, "best_estimator_")
