"""A log's timelines as one HTML file, gathered in bounded memory."""

import base64
import hashlib
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import repeat

import msgspec
import numpy as np

from streamhmm.engine import Batch, Block, Engine, Records
from streamhmm.engine.limits import MAX_TIME_LENGTH
from streamhmm.engine.stamps import unpack
from streamhmm.history.board import natural_order
from streamhmm.history.episodes import Episode, Episodes
from streamhmm.history.lanes import MAX_SYMBOL_ROWS, Array, Lanes
from streamhmm.history.losses import Losses
from streamhmm.history.timelines import MAX_TIMELINES, Timelines
from streamhmm.learning.labels import UNLABELLED
from streamhmm.model import HMM
from streamhmm.view import STATIC
from streamhmm.view.labels import Labels

_MAX_EPISODES = 20_000
_STAMP_WORDS = 1 + MAX_TIME_LENGTH // 8
_EVALUATED = (
    "observations",
    "accuracy",
    "offline_accuracy",
    "baseline",
    "commonest",
    "matches",
    "sweep",
    "recommended_lag",
)

Sequence = tuple[str, int]  # a stream and an epoch


class Report:
    """Takes records as a writer does. Draws only the `wanted` streams, if any are named."""

    def __init__(self, model: HMM, labelled: bool, wanted: Collection[str] = ()) -> None:
        self._model = model
        self._wanted = frozenset(wanted)
        self._lanes = Lanes(model)
        self._timelines = Timelines(self._lanes, labelled)
        self._labels = Labels(model) if labelled else None
        self._episodes = Episodes(_MAX_EPISODES, _MAX_EPISODES)
        self._losses = Losses()
        self._numbers: dict[Sequence, int] = {}
        self._overflowed = False
        self._state = np.zeros(MAX_TIMELINES, np.int64)
        self._probability = np.zeros(MAX_TIMELINES)
        self._stamps = np.zeros((2, MAX_TIMELINES, _STAMP_WORDS), np.int64)  # first and last
        self._classes: Array | None = None  # of the rows that are being fed
        self._classes_seen: set[int] = set()
        self.observations = 0

    def feed(self, engine: Engine, batch: Batch) -> Iterator[Records]:
        """Decodes a batch, with its labels at hand for `write`."""
        if self._labels is not None and batch.labels is not None:
            self._classes = self._labels.classify(batch.labels)
        yield from engine.feed(replace(batch, lists=None))
        self._classes = None

    def write(self, records: Records) -> None:
        self.observations += records.observations
        self._episodes.add(records.events)
        self._losses.add(records.events)
        for block in records.blocks:
            classes = None
            # The blocks that the engine puts in for gaps and restarts hold no rows of the batch.
            if self._classes is not None and block.complete:
                classes, self._classes = np.split(self._classes, [len(block.t)])
            self._add(block, classes)

    def close(self) -> None:
        """`html` makes the file."""

    def _add(self, block: Block, classes: Array | None) -> None:
        numbers = self._number(block)
        rows = np.flatnonzero((numbers >= 0) & (block.t >= 0))
        drawn, t, posteriors = numbers[rows], block.t[rows], block.posteriors[rows]
        values = self._lanes.values(block.encoded[rows])
        self._timelines.observe(drawn, t, values, self._lanes.beliefs(posteriors))

        last = np.flatnonzero(t + 1 == self._timelines.lengths[drawn])
        self._state[drawn[last]] = posteriors[last].argmax(axis=1)
        self._probability[drawn[last]] = posteriors[last].max(axis=1)
        for stamps, ends in zip(self._stamps, (np.flatnonzero(t == 0), last), strict=True):
            stamps[drawn[ends]] = 0
            stamps[drawn[ends], : block.stamps.shape[1]] = block.stamps[rows[ends]]

        decisions = block.decisions[numbers[block.decisions["position"]] >= 0]
        owners = numbers[decisions["position"]]
        self._timelines.mark("decided", owners, decisions["t"], decisions["state_index"])

        if self._labels is not None:
            classes = np.full(len(rows), UNLABELLED) if classes is None else classes[rows]
            self._labels.keep(drawn, block.encoded[rows], classes)
            shown = (classes != UNLABELLED) & (classes < len(self._lanes.truth.labels))
            self._timelines.mark("truth", drawn[shown], t[shown], classes[shown])
            self._classes_seen.update(np.unique(classes).tolist())

    def _number(self, block: Block) -> Array:
        """The timeline of each row, or -1."""
        keys = block.epochs << 32 | block.slots  # quicker to tell apart than names
        _, firsts, inverse = np.unique(keys, return_index=True, return_inverse=True)
        streams = map(block.streams.__getitem__, firsts.tolist())
        sequences = list(zip(streams, block.epochs[firsts].tolist(), strict=True))
        numbers = np.fromiter(map(self._numbers.get, sequences, repeat(-1)), np.int64)
        observed = np.bincount(inverse, block.t >= 0) > 0
        for new in np.flatnonzero((numbers < 0) & observed).tolist():
            if self._wanted and sequences[new][0] not in self._wanted:
                continue
            if len(self._numbers) == MAX_TIMELINES:
                self._overflowed = True
                break
            numbers[new] = self._numbers[sequences[new]] = len(self._numbers)
        return numbers[inverse]

    def missing_streams(self) -> list[str]:
        return sorted(self._wanted - {stream for stream, _ in self._numbers})

    def html(self, subject: str, engine: Engine) -> bytes:
        episodes: defaultdict[Sequence, list[Episode]] = defaultdict(list)
        for episode in self._episodes:
            if not self._wanted or episode.stream in self._wanted:
                episodes[episode.stream, episode.epoch].append(episode)
        sequences = sorted(
            {*self._numbers, *episodes},
            key=lambda each: (each not in episodes, natural_order(each[0]), each[1]),
        )
        truth_rows = self._truth_rows()
        evaluation = self._labels.evaluate(engine.options.lag) if self._labels else None
        return _page(
            {
                "subject": subject,
                "lag": engine.options.lag,
                "legal_path": engine.options.legal_path,
                "layout": self._lanes.describe(None if self._labels is None else truth_rows),
                "streams": engine.streams.count,
                "observations": self.observations,
                "alerts": self._episodes.count,
                **self._losses.describe(),
                "note": " ".join(self._notes()),
                "evaluation": evaluation and {key: getattr(evaluation, key) for key in _EVALUATED},
                "rows": [self._row(each, episodes.get(each, []), truth_rows) for each in sequences],
            }
        )

    def _truth_rows(self) -> dict[int, str]:
        """The states, unless no label names one, and the other labels that there is room for."""
        classes = self._labels.classes[:MAX_SYMBOL_ROWS] if self._labels else []
        named = any(0 <= index < self._model.n_states for index in self._classes_seen)
        first = 0 if named or len(classes) == self._model.n_states else self._model.n_states
        return dict(list(enumerate(classes))[first:])

    def _notes(self) -> Iterator[str]:
        if self._overflowed:
            yield f"Only the first {MAX_TIMELINES:,} sequences are drawn: --stream chooses others."
        if self._episodes.count > _MAX_EPISODES:
            yield f"Only the last {_MAX_EPISODES:,} alerts are shown."
        if max(self._classes_seen, default=0) >= len(self._lanes.truth.labels):
            yield "Some labels name no state and are not drawn."

    def _row(
        self, sequence: Sequence, episodes: list[Episode], truth_rows: Collection[int]
    ) -> msgspec.Raw:
        row = {"stream": sequence[0], "epoch": sequence[1], "episodes": episodes}
        if (number := self._numbers.get(sequence)) is not None:
            row |= {
                "state": self._model.states[self._state[number]],
                "state_index": int(self._state[number]),
                "probability": round(float(self._probability[number]), 3),
                "sparkline": self._timelines.sparkline(number),
                "timeline": self._timelines.render(number, truth_rows=list(truth_rows)),
                "times": [unpack(stamp).get("time") for stamp in self._stamps[:, number]],
            }
        return msgspec.Raw(msgspec.json.encode(row))


def _page(report: dict[str, object]) -> bytes:
    """The live page, with its files and this data inside it."""
    hashes = []

    def inline(found: re.Match[str]) -> str:
        name = found[1].replace("live.js", "report.js")
        text = (STATIC / name).read_text(encoding="utf-8")
        hashes.append(
            f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
        )
        tag = "style" if name.endswith(".css") else "script"
        return f"<{tag}>{text}</{tag}>"

    page = re.sub(r'<[^>]*"static/(.*)">.*', inline, (STATIC / "index.html").read_text("utf-8"))
    policy = f"default-src {' '.join(hashes)}; img-src data:; base-uri 'none'"
    page = page.replace(
        "<title>", f'<meta http-equiv="Content-Security-Policy" content="{policy}">\n<title>', 1
    )
    before, end_of_main, after = page.encode().partition(b"</main>\n")
    data = msgspec.json.encode(report).replace(b"<", b"\\u003c")  # or a name could end the script
    script = b'<script id="report" type="application/json">%s</script>\n' % data
    return b"".join([before, end_of_main, script, after])
