"""Markov chains over visible symbols."""

import itertools
import pickle
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose

from streamhmm import MarkovChain, ModelError, ObservationError, load
from streamhmm.model import ChainCounter, load_hmm

pytestmark = pytest.mark.filterwarnings("error")

TEXTBOOK = MarkovChain.fit(["aba", "aa"], symbols="abc", smoothing=1)


def matrix(chain):
    return np.array([chain.following(symbol) for symbol in chain.symbols])


def test_add_one_smoothing_gives_the_worked_answer():
    assert_allclose(TEXTBOOK.start, [3 / 5, 1 / 5, 1 / 5])
    assert_allclose(TEXTBOOK.following("a"), [2 / 5, 2 / 5, 1 / 5])
    assert np.exp(TEXTBOOK.score(["a", "c", "b"])) == pytest.approx(0.04)
    assert TEXTBOOK.score([]) == 0


def test_without_smoothing_an_unseen_pair_is_impossible():
    chain = MarkovChain.fit(["aab", "ac"], smoothing=0)
    assert_allclose(matrix(chain), 1 / 3)
    assert chain.score("ba") == -np.inf
    assert MarkovChain.fit(["aba"], smoothing=0).score("aa") == -np.inf
    assert MarkovChain.fit(["a", "b"], smoothing=0).score("ab") == pytest.approx(np.log(0.25))


@pytest.mark.parametrize(("size", "smoothing"), [(4, 0), (4, 0.3), (600, 0.01)])
def test_estimates_and_scores_equal_those_from_a_dense_table(size, smoothing):
    sequences = np.random.default_rng(0).integers(size, size=(30, 40))
    counts = np.full((size, size), float(smoothing))
    np.add.at(counts, (sequences[:, :-1], sequences[:, 1:]), 1)
    expected = counts / counts.sum(axis=1, keepdims=True)
    chain = MarkovChain.fit(sequences, range(size), smoothing)
    assert_allclose(matrix(chain), expected, rtol=1e-12)
    xs = np.append(sequences[0], sequences[1, ::-1])
    by_hand = np.log(chain.start[xs[0]]) + np.log(expected[xs[:-1], xs[1:]]).sum()
    assert chain.score(xs) == pytest.approx(by_hand, rel=1e-12)


@pytest.mark.parametrize("pattern", ["a?b", "??c", "a???b?", "???", "?a?b"])
@pytest.mark.parametrize("smoothing", [0, 0.5])
def test_a_missing_symbol_is_summed_over(pattern, smoothing):
    chain = MarkovChain.fit(["aabacb", "cba"], smoothing=smoothing)
    fillings = itertools.product(*("abc" if symbol == "?" else symbol for symbol in pattern))
    total = sum(np.exp(chain.score(filling)) for filling in fillings)
    holed = [None if symbol == "?" else symbol for symbol in pattern]
    assert np.exp(chain.score(holed)) == pytest.approx(total, rel=1e-12)


def test_scoring_in_pieces_changes_no_bit():
    rng = np.random.default_rng(0)
    xs = rng.choice(np.array(["a", "b", "c", None]), 500).tolist()
    for size in (1, 7):
        scorer = TEXTBOOK.scorer()
        for first in range(0, 500, size):
            scorer.update(xs[first : first + size])
        assert (scorer.log_likelihood, scorer.count) == (TEXTBOOK.score(xs), 500)


@pytest.mark.parametrize("symbols", [None, [1, 2]])
def test_interleaved_streams_are_counted_apart_whatever_the_spelling(symbols):
    counter = ChainCounter(symbols)
    counter.add([1, "2"], "left")
    counter.add(np.array([2.0, np.nan, 1.0]), "right")
    counter.add(["2.0", " 1", "NA"], "left")
    counter.add([], "left")
    counter.end("right")
    counter.add(np.array([1, 2]), "right")
    with pytest.raises(ObservationError, match="position 1"):
        counter.add([9 if symbols is None else 1, {}], "right")
    chain = counter.chain(smoothing=0)
    assert (chain.symbols, chain.start_counts.tolist()) == ((1, 2), [2, 1])
    assert np.array(chain.counts).T.tolist() == [[0, 1, 2], [1, 0, 1], [1, 1, 1]]


def test_the_unknown_symbol_behaves_like_the_rare_words():
    text = ["the", "cat", "sat", "the", "dog", "sat", "the", "yak", "sat"]
    chain = MarkovChain.fit([text], smoothing=0, unknown="<unk>")
    assert np.exp(chain.score(["the", "zebra", "sat"])) == pytest.approx(0.5)
    with pytest.raises(ObservationError, match="position 1"):
        MarkovChain.fit([text]).score(["the", "zebra"])


def test_samples_follow_the_smoothed_probabilities():
    xs = TEXTBOOK.sample(200_000, seed=0)
    assert len(xs) == 200_000
    assert_allclose(matrix(MarkovChain.fit([xs], smoothing=0)), matrix(TEXTBOOK), atol=0.01)
    assert MarkovChain.fit(["abca"], smoothing=0).sample(3, after="b").tolist() == list("cab")


@pytest.mark.parametrize("name", ["chain.toml", "chain.json"])
def test_a_chain_comes_back_from_its_file(name, tmp_path):
    words = ["NA", "null", "1", "1.0", "The", "the", "a.b", "the", "NA"]
    chain = MarkovChain.fit([words], smoothing=0.1, unknown="?", verbatim=True)
    chain.save(tmp_path / name)
    for copy in (load(tmp_path / name), pickle.loads(pickle.dumps(chain))):
        assert copy.symbols == (*sorted(set(words)), "?")
        assert (matrix(copy) == matrix(chain)).all()
        assert copy.score([*words, "new"]) == chain.score([*words, "new"])
    with pytest.raises(ModelError, match="no hidden states"):
        load_hmm(tmp_path / name)


@pytest.mark.parametrize("sequences", [[], [[]], [[None, "NA"]], "abc", 5])
@pytest.mark.parametrize("symbols", [None, "abc"])
def test_nothing_to_count_is_an_error(sequences, symbols):
    with pytest.raises(ModelError):
        MarkovChain.fit(sequences, symbols)


def test_a_large_vocabulary_needs_no_dense_matrix():
    words = np.random.default_rng(0).integers(50_000, size=1_200_000)
    tracemalloc.start()
    chain = MarkovChain.fit([words], symbols=range(50_000))
    score = chain.score(chain.sample(100, seed=0))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 300e6
    assert chain.counts.counts.sum() == len(words) - 1
    assert score == pytest.approx(100 * np.log(1 / 50_000), rel=0.01)


def test_a_pickle_holds_the_counts_and_none_of_the_caches():
    chain = MarkovChain.fit([list("abacab")], smoothing=0.5, unknown="?")
    fresh, score = pickle.dumps(chain), chain.score("abxc")
    assert pickle.dumps(chain) == fresh
    assert pickle.loads(fresh).score("abxc") == score
