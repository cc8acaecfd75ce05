"""Threads, full disks, devices, and files of earlier releases."""

import json
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tngraph as tg
from tests import device
from tests.oracles import assert_close
from tests.processes import ROOT, python
from tngraph import algorithms

ROWS = np.array([[0, 1, 1], [1, 0, 1]])
# What each model in tests/data/models1 is asked. Its answers when saved are in answers.json.
QUESTIONS = {
    "BornMachine": lambda model: model.score_samples(ROWS),
    "AdaptiveTree": lambda model: model.score_samples(ROWS),
    "ExactDMRG": lambda model: model.score_samples(ROWS),
    "SketchedDensity": lambda model: model.score_samples(ROWS),
    "Classifier": lambda model: model.predict_proba(ROWS),
    "OverlapClassifier": lambda model: model.predict_proba(ROWS),
    "Regressor": lambda model: model.predict(ROWS),
    "SpectralLearner": lambda model: model.score_samples(ROWS),
    "UniformBornMachine": lambda model: model.score_samples(ROWS),
    "TreeLearner": lambda model: model.score_samples([(0, (1, 1))]),
    "GridFunction": lambda model: model([0.25, 0.5]),
    "TTMatrix": lambda model: ROWS @ model,
}


@pytest.mark.parametrize("name", QUESTIONS)
def test_models_of_version_1_open(name):
    folder = ROOT / "tests" / "data" / "models1"
    model = getattr(algorithms, name).load(folder / f"{name}.tng")
    assert_close(QUESTIONS[name](model), json.loads((folder / "answers.json").read_text())[name])


def test_eight_threads_run_algorithms():
    def job(seed):
        energy = algorithms.dmrg(tg.models.heisenberg(4), seed=seed).energy
        return energy, algorithms.tci(lambda points: points.sum(1), [3] * 8, seed=seed).tree.sum()

    with ThreadPoolExecutor(8) as pool:
        assert_close(
            np.array(list(pool.map(job, range(8)))), [[-1.6160254038, 8 * 3**8]] * 8, 1e-12
        )


@pytest.mark.skipif(os.name != "posix", reason="it needs a limit on files' sizes")
def test_a_full_disk_loses_nothing(tmp_path):
    tg.save([1], path := tmp_path / "kept")
    done = python(
        "import resource, os, numpy, tngraph\n"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))\n"
        "tngraph.save(numpy.ones(10**5), os.environ['KEPT'])",
        KEPT=str(path),
    )
    assert "OSError" in done.stderr
    assert tg.load(path) == [1] and list(tmp_path.iterdir()) == [path]


def test_local_products_stay_on_the_device():
    state = tg.Tree.random([2] * 8, 4).to(device.STAND_IN)
    operator = tg.Environments(state, tg.models.heisenberg(8))
    samples = tg.sample_messages(state, tg.one_hot(state, np.eye(8, dtype=int)), 8)
    for block in tg.sweep(state):
        vectors = [message.tensor for message in samples.into(block.legs)]
        products = operator.effective(block), tg.bind(block.tensor, *vectors, output=[tg.SAMPLE])
        for product in products:
            device.counts.clear()
            product(block.tensor.data)
            assert device.counts["transfers"] == device.counts["synchronisations"] == 0
            assert 0 < device.counts["launches"] <= 12


@pytest.mark.parametrize("name", ["svd", "eigh"])
def test_a_devices_solver_that_fails_silently_is_not_believed(monkeypatch, name):
    solver, square = getattr(device.STAND_IN.xp.linalg, name), np.diag(np.arange(1.0, 301))

    def garbage(*arguments, **options):
        return [part * np.nan for part in solver(*arguments, **options)]

    monkeypatch.setattr(device.STAND_IN.xp.linalg, name, garbage)
    values = getattr(tg.linalg, name)(device.STAND_IN.from_host(square))[name == "svd"]
    assert_close(np.sort(values), square.diagonal())
