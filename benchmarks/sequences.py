"""Spectral learning against scikit-splearn, formal languages, words, and trees of tags."""

import math
import re
import tempfile
from collections import Counter
from functools import partial
from itertools import pairwise
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np

from benchmarks import harness
from benchmarks.harness import Run, Table, once, peak_bytes, ratio, seconds_of
from examples import languages
from tngraph.algorithms import (
    SpectralLearner,
    TreeLearner,
    UniformBornMachine,
    UniformMPS,
    read_brackets,
    read_pautomac,
)
from tngraph.algorithms.spectral.forest import Forest
from tngraph.support.units import bytes_text

_MOST_SECONDS = 60
_TIE = 1e-3  # of perplexity, within which two raw automata are as good

# Training strings, and the shares in % at the two lengths, in Miller and others' tables.
PUBLISHED = {
    "Tomita 3": (1000, "100 / 100"),
    "Tomita 4": (1000, "99.9 / 99.5"),
    "Tomita 5": (10_000, "100 / 99.9"),
    "Tomita 6": (10_000, "35.9 / 33.1"),
    "Tomita 7": (1000, "99.3 / 89.4"),
    "Motzkin": (10_000, "99.8 / 91.6"),
}


def _excess(logs, truth):
    """How far the perplexity is above the least possible."""
    return math.expm1(truth @ (np.log(truth) - logs + np.logaddexp.reduce(logs)))


def _raw_logs(weights):
    """A raw automaton's weights may be negative. Both tools are scored on their magnitudes."""
    return np.log(abs(weights).clip(1e-300))


def _rank(path):
    return int(path.stem.split("_")[1])


# Each fits the strings of a file, and gives the logs of those in the test file beside it.


def _our_whole_fit(backend, path, limit):
    taken, model = once(partial(SpectralLearner(backend=backend).fit, read_pautomac(path)))
    return Run(taken, model.score_samples(read_pautomac(path.with_suffix(".test"))))


def _our_step(backend, path, limit):
    model = SpectralLearner(_rank(path), 10**6, longest=3, max_sweeps=0, backend=backend)
    taken = once(partial(model.fit, read_pautomac(path))).seconds
    return Run(taken, _raw_logs(model.spectral_.evaluate(read_pautomac(path.with_suffix(".test")))))


def _splearn_step(path, limit):
    np.float_ = np.float64  # noqa: NPY201  (scikit-splearn needs it)
    from splearn import Spectral
    from splearn.datasets.base import load_data_sample

    train, test = (load_data_sample(str(path.with_suffix(end))).data for end in (".train", ".test"))
    model = Spectral(_rank(path), 3, 3, "factor", partial=True, sparse=True, mode_quiet=True)
    taken = once(partial(model.fit, train)).seconds
    return Run(taken, _raw_logs(model.predict(test)))


def _other_problem(folder):
    """A few random strings to warm up on, in the files that the problems have."""
    random, path = np.random.default_rng(0), Path(folder) / "random_3.train"
    strings = [random.integers(3, size=length) for length in random.integers(1, 9, 300)]
    lines = [f"{len(strings)} 3", *(" ".join(map(str, [len(s), *s])) for s in strings)]
    for file in (path, path.with_suffix(".test")):
        file.write_text("\n".join(lines) + "\n")
    return path


def _share(excess):
    return f"{excess:.2%}" if excess < 10 else None


def _automata_row(path, other, backend):
    truth = np.loadtxt(path.with_suffix(".solution"))[1:]
    our_try = harness.our_try(partial(_our_step, backend), other, path)
    peers = {"splearn": harness.peer_tries(_splearn_step, other, path)}
    ours, runs = harness.contest(our_try, peers, _MOST_SECONDS)
    whole = harness.our_try(partial(_our_whole_fit, backend), other, path)(_MOST_SECONDS)
    found = ours, runs["splearn"], whole
    raw, its_raw, refined = (_excess(run.result, truth) if run else math.inf for run in found)
    step, its_step, whole_fit = map(seconds_of, found)
    # Only an automaton that is usable, and as good as the peer's, has earned a ratio.
    gain = ratio(its_step, step) if _share(raw) and raw <= its_raw + _TIE else None
    return _share(raw), _share(its_raw), step, its_step, gain, _share(refined), whole_fit


def automata(options):
    table = Table(
        "Automata: perplexity above the least, of the raw spectral step at equal basis and rank, "
        "and of our whole fit",
        *("problem", "our raw", "scikit-splearn's raw", "our step", "its step", "ratio"),
        *("our refined, with defaults", "its time"),
    )
    with tempfile.TemporaryDirectory() as folder:
        other = _other_problem(folder)
        for path in [] if options.quick else sorted(options.data.glob("data/sequences/*.train")):
            if re.search(options.only, path.stem):
                table.row(path.stem, *_automata_row(path, other, options.backend))
    table.mean()

    harness.warm_kernels()
    table, random = Table("Scale", "job", "time", "peak memory"), np.random.default_rng(0)
    source = UniformMPS.from_hmm(
        np.eye(12)[0], *(random.dirichlet([0.3] * n, 12) for n in (12, 8)), 0.1
    )
    strings = source.sample(10**4 if options.quick else 10**6, 0)
    SpectralLearner(max_sweeps=0).fit(["ab", "aab", "b"] * 30)  # to import
    for count in (len(strings) // 10, len(strings)):
        fit = partial(SpectralLearner(max_sweeps=0).fit, strings[:count])
        table.row(f"spectral step, {count:,} strings", once(fit)[0], bytes_text(peak_bytes(fit)))
    truth = UniformMPS(*(random.normal(size=shape) / 9 for shape in (20, (20, 4, 20), 20)))
    trees = [truth.to_tree(length) for length in (30, 60, 61)]
    table.row(
        "three MPS to a uniform one, l = 30", once(partial(UniformMPS.from_mps, *trees))[0], None
    )


def formal_languages(options):
    table = Table(
        "Uniform Born machines: grammatical samples, in %, at lengths 16 / 30 (Motzkin 16 / 50)",
        *("language", "strings", "tngraph", "published", "time"),
    )
    for name, (count, published) in PUBLISHED.items():
        if not re.search("Tomita 4" if options.quick else options.only, name):
            continue
        strings = languages.training_strings(name, count, 0)
        taken, model = once(partial(UniformBornMachine(backend=options.backend).fit, strings))
        lengths = 16, 50 if name == "Motzkin" else 30
        shares = (languages.grammatical(model, name, [f".{{{n}}}"]) for n in lengths)
        table.row(name, count, " / ".join(f"{100 * s:.1f}" for s in shares), published, taken)
        if name == "Motzkin":
            shares = (languages.grammatical(model, name, _with_gaps(n)) for n in lengths)
            found = " / ".join(f"{100 * s:.1f}" for s in shares)
            table.row("Motzkin, filling in one symbol", count, found, "99.8 / 92.4", None)


def _with_gaps(length):
    random = np.random.default_rng(length)
    strings = languages.motzkin_strings(length, 200, random)
    gaps = zip(strings, random.integers(length, size=len(strings)), strict=True)
    return [f"{re.escape(string[:at])}.{re.escape(string[at + 1 :])}" for string, at in gaps]


def bigram(train, test, smoothing):
    """The mean log-probability under counts of pairs, with an end mark, which `smoothing` counts
    draw towards the frequencies of single symbols."""
    pairs = Counter(pair for word in train for pair in pairwise(f" {word} "))
    singles = Counter(symbol for word in train for symbol in f"{word} ")
    whole = singles.total() + len(set(" ".join(train + test))) / 2
    total = 0.0
    for first, second in (pair for word in test for pair in pairwise(f" {word} ")):
        count = pairs[first, second] + smoothing * (singles[second] + 0.5) / whole
        total += math.log(count / (singles[first] + smoothing))
    return total / len(test)


def length_distance(strings, others):
    """In total variation."""
    ours, theirs = Counter(map(len, strings)), Counter(map(len, others))
    return sum(abs(ours[n] / len(strings) - theirs[n] / len(others)) for n in ours | theirs) / 2


def english_words(options):
    table = Table(
        "Uniform Born machines on the words of Python's help: the distance of sampled lengths from "
        "the training words', and the test log-likelihood",
        *("words", "most bond", "length distance", "tngraph", "a bigram", "time"),
    )
    text = re.findall("[a-z]{2,}", " ".join(topics.values()))
    kinds = {"distinct": sorted(set(text)), "with repeats": text}
    rows = [("distinct", 2000, bond) for bond in (16, 8, 4)]
    rows += [("distinct", 300, 16), ("with repeats", 2000, 16)]
    for kind, count, bond in rows[2:3] if options.quick else rows:
        if not re.search(options.only, name := f"{count:,} {kind}"):
            continue
        words = np.random.default_rng(1).permutation(kinds[kind]).tolist()
        train, dev, test = words[:count], words[-1300:-1000], words[-1000:]
        taken, model = once(partial(UniformBornMachine(bond, backend=options.backend).fit, train))
        distance = length_distance(model.sample(20_000, random_state=0), train)
        smoothing = max(np.geomspace(0.1, 100, 13), key=partial(bigram, train, dev))
        scores = model.score(test), bigram(train, test, smoothing)
        table.row(name, bond, f"{distance:.3f}", *(f"{score:.2f}" for score in scores), taken)


def counted_grammar(train, test, alphabet, smoothing):
    """The mean log-probability under X -> A B, where A and B are each a tag or X."""

    def rules(trees):
        forest = Forest(trees, alphabet)
        kinds = np.r_[forest.symbols, np.full(forest.size - len(forest.symbols), -1)]
        inner = slice(len(forest.symbols), None)
        pairs = zip(kinds[forest.left[inner]], kinds[forest.right[inner]], strict=True)
        return Counter(kinds[forest.roots]), Counter(pairs)

    total, kinds = 0.0, len(alphabet) + 1
    for seen, new, size in zip(rules(train), rules(test), (kinds, kinds**2), strict=True):
        whole = seen.total() + smoothing * size
        total += sum(n * math.log((seen[rule] + smoothing) / whole) for rule, n in new.items())
    return total / len(test)


def tag_trees(options):
    table = Table("Trees of tags: test log-likelihood", "tngraph", "a counted grammar", "time")
    if not options.quick and (folder := options.data / "data" / "gum_trees").exists():
        train, dev, test = (read_brackets(folder / f"{n}.ptb") for n in ("train", "dev", "test"))
        alphabet = Forest(train + dev + test).alphabet
        taken, model = once(
            partial(TreeLearner(alphabet=alphabet, backend=options.backend).fit, train)
        )
        smoothing = max(
            np.geomspace(0.01, 1, 7), key=partial(counted_grammar, train, dev, alphabet)
        )
        other = counted_grammar(train, test, alphabet, smoothing)
        table.row(f"{model.score(test):.2f}", f"{other:.2f}", taken)
