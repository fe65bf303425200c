"""Slow, plain versions of the algorithms, and random models to compare the kernels on."""

import itertools

import numpy as np

from streamhmm import HMM, Categorical

logsumexp = np.logaddexp.reduce


def log(values):
    with np.errstate(divide="ignore"):
        return np.log(np.asarray(values, float))


def _random_rows(rng, rows, columns, zeros, tiny):
    weights = rng.random((rows, columns)) + 0.01
    weights *= np.where(
        rng.random(weights.shape) < tiny, 10 ** -rng.uniform(5, 300, weights.shape), 1
    )
    weights *= rng.random(weights.shape) >= zeros
    weights[np.arange(rows), rng.integers(columns, size=rows)] = rng.random(rows) + 0.1
    return weights / weights.sum(axis=1, keepdims=True)


def random_model(rng, n_states, ends=None):
    """With a random share of zeros and of probabilities down to 1e-300. Above 30 states, a band."""
    zeros, tiny = rng.choice([0, 0, 0.3, 0.7]), rng.choice([0, 0, 0.2, 0.6])
    transitions = _random_rows(rng, n_states, n_states, zeros, tiny)
    if n_states > 30:
        transitions = np.triu(np.tril(transitions, 2)) + np.eye(n_states) * 0.01
        transitions /= transitions.sum(axis=1, keepdims=True)
    end = None
    if rng.random() < 0.3 if ends is None else ends:
        end = _random_rows(rng, 1, n_states, zeros, tiny)[0] * 0.2
        transitions *= 1 - end[:, None]
    emission = Categorical(_random_rows(rng, n_states, int(rng.integers(2, 6)), zeros, tiny))
    return HMM(_random_rows(rng, 1, n_states, zeros, tiny)[0], transitions, emission, end=end)


def dense_model(rng, n, stay=0.0, emission=None):
    transitions = stay * np.eye(n) + (1 - stay) * rng.dirichlet(np.ones(n), n)
    emission = emission or Categorical(rng.dirichlet(np.ones(5), n))
    return HMM(rng.dirichlet(np.ones(n)), transitions, emission)


def possible_symbols(rng, model, length):
    """Symbols that the model allows, chosen with no regard to how unlikely they are."""
    allowed, symbols = model.start > 0, []
    for _ in range(length):
        emitted = model.emission.table[allowed].any(axis=0)
        symbol = None if rng.random() < 0.05 else int(rng.choice(np.flatnonzero(emitted)))
        if symbols and symbols[-1] is not None and emitted[symbols[-1]] and rng.random() < 0.7:
            symbol = symbols[-1]
        if symbol is not None:
            allowed = allowed & (model.emission.table[:, symbol] > 0)
        symbols.append(symbol)
        allowed = model.transitions[allowed].any(axis=0)
    return symbols


class Reference:
    """Textbook log-space recursions over one sequence."""

    def __init__(self, model, observations, ended=True):
        self.start, self.moves = log(model.start), log(model.transitions)
        self.end = log(model.end if ended and model.end is not None else np.ones(model.n_states))
        self.emitted = model.emission.log_likelihoods(model.emission.encode(observations))

    def _recur(self, reduce):
        rows = [self.start + self.emitted[0]]
        for emitted in self.emitted[1:]:
            rows.append(reduce(rows[-1][:, None] + self.moves, axis=0) + emitted)
        return np.array(rows)

    def forward(self):
        return self._recur(logsumexp)

    def best_scores(self):
        return self._recur(np.max)

    def backward(self):
        rows = [self.end]
        for emitted in self.emitted[:0:-1]:
            rows.append(logsumexp(self.moves + emitted + rows[-1], axis=1))
        return np.array(rows[::-1])

    def score(self):
        return logsumexp(self.forward()[-1] + self.end)

    def filter(self):
        return normalised(self.forward())

    def smooth(self):
        return normalised(self.forward() + self.backward())

    def transition_counts(self):
        before, after = self.forward()[:-1], (self.backward() + self.emitted)[1:]
        return np.exp(before[:, :, None] + self.moves + after[:, None, :] - self.score()).sum(
            axis=0
        )

    def path_score(self, path):
        path = np.asarray(path)
        emitted = self.emitted[np.arange(len(path)), path].sum()
        return (
            self.start[path[0]]
            + self.moves[path[:-1], path[1:]].sum()
            + emitted
            + self.end[path[-1]]
        )

    def every_path(self):
        """All paths, as rows, and the log-probability of each."""
        paths = np.array(list(itertools.product(range(len(self.start)), repeat=len(self.emitted))))
        return paths, np.array([self.path_score(path) for path in paths])


def normalised(logs):
    return np.exp(logs - logsumexp(logs, axis=-1, keepdims=True))
