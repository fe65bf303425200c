"""What `score` does: each stream goes to the scoreboard of the models that serve it."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from streamhmm.base.errors import ModelError
from streamhmm.base.names import plain_name
from streamhmm.engine import DEFAULT_STREAM, Batch, Options, Record
from streamhmm.engine.route import Route, streams_in
from streamhmm.jobs.listener import Listener
from streamhmm.jobs.observations import Ending, Item, Logs, Observations, divided
from streamhmm.jobs.scoreboard import Scoreboard, encoder_of
from streamhmm.jobs.steps import Steps
from streamhmm.model import HMM, MarkovChain

#: One model, or those of a folder by the stream that each serves.
Models = HMM | MarkovChain | Mapping[str, HMM]


class Scoring(NamedTuple):
    #: One for each stream, made as it is asked for. docs/commands.md has the fields.
    records: Iterator[Record]
    rejected: int
    interrupted: bool


def score(
    models: Sequence[tuple[str, Models]], logs: Logs, listener: Listener | None = None
) -> Scoring:
    """Scores the logs under the first of the named models, and ranks it against the others."""
    listener, ended = listener or Listener(), True
    job = _Job(models, logs, listener)
    with listener.interruptible(job.read) as items, listener.reading(job.read.reader):
        try:
            for item in items:
                job.feed(item)
        except KeyboardInterrupt:
            ended = False
        job.feed(Ending(None, ended, forgotten=True))
    rejections = job.read.rejections
    rejections.require_readings()
    rejected = rejections.report()
    if ended and not rejections.accepted:
        listener.warning("the input holds no observations to score")
    return Scoring(job.results(ended), rejected, not ended)


def _by_plain_name(models: Models) -> Mapping[str, HMM | MarkovChain]:
    folder = models if isinstance(models, Mapping) else {DEFAULT_STREAM: models}
    return {plain_name(stream): model for stream, model in folder.items()}


class _Job:
    def __init__(
        self, models: Sequence[tuple[str, Models]], logs: Logs, listener: Listener
    ) -> None:
        self._folders = [(name, _by_plain_name(each)) for name, each in models]
        self._own_models = {stream for _, folder in self._folders for stream in folder}
        given = Options(**logs.options.for_engine)
        self._route = Route(first, given) if isinstance(first := models[0][1], Mapping) else None
        every = [model for _, folder in self._folders for model in folder.values()]
        encoders = list(map(encoder_of, every))
        if self._route and self._route.shared_columns and len(models) > 1:
            raise ModelError("the folder's models read different features, so give no --against")
        self.read = Observations(
            logs.under(model.timing for model in every if isinstance(model, HMM)),
            listener,
            [self._route.observed, *encoders] if self._route else encoders,
            reset=self._reset,
        )
        self._boards: dict[str, tuple[Steps, Scoreboard]] = {}
        for key in self._own_models:
            chosen = [(name, f.get(key, f.get(DEFAULT_STREAM))) for name, f in self._folders]
            served = [(name, model) for name, model in chosen if model is not None]
            if len(served) == len(chosen):
                board = Scoreboard(served)
                form = board.features, board.check, board.numeric, board.symbols
                self._boards[key] = Steps(self.read, board.timing, *form), board
        self._order: dict[str, None] = {}

    def feed(self, item: Item) -> None:
        if not isinstance(item, Batch):
            for key in self._boards if item.stream is None else [self._key(item.stream)]:
                self._feed_board(key, item)
            return
        if len(self._boards) > 1:
            self._order.update(dict.fromkeys(map(plain_name, dict.fromkeys(streams_in(item)))))
        several = self._own_models != {DEFAULT_STREAM}
        for key, rows in divided(item, self._key) if several else [(DEFAULT_STREAM, item)]:
            if key in self._boards:
                self._feed_board(key, rows)
            else:
                self.read.reject_unserved(rows)
        self.read.rejections.check()

    def results(self, ended: bool) -> Iterator[Record]:
        boards = [board for _, board in self._boards.values()]
        owners = {name: board for board in boards for name in board.streams}
        source = self.read.reader.source
        # A line too broken to name its stream may have been any stream's.
        all_read = not any(DEFAULT_STREAM in board.rejected for board in boards)
        all_read &= not self.read.unserved[DEFAULT_STREAM]
        all_read &= ended or (source is not None and source.live)
        for name in self._order | owners:
            if name in owners:
                yield owners[name].result(name, ended, all_read)

    def _reset(self, stream: str | None) -> None:
        for _, board in self._boards.values():
            board.reset(stream)

    def _key(self, stream: str) -> str:
        return stream if stream in self._own_models else DEFAULT_STREAM

    def _feed_board(self, key: str, item: Item) -> None:
        if key not in self._boards:
            return
        steps, board = self._boards[key]
        if self._route and isinstance(item, Batch):
            item = self._route.share(item, self._route.models[str(self._route.model_name(key))])
        for each in steps.feed(item):
            if isinstance(each, Batch):
                self.read.rejections.accepted += board.feed(each, self.read.rejections)
            else:
                board.end_sequence(*each)
