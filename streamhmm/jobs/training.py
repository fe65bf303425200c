"""What `train` does: reads logs, settles their features and timing, and hands them to a trainer."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

from streamhmm.base.durations import duration_text
from streamhmm.base.errors import ModelError
from streamhmm.base.wording import brief, counted, listing
from streamhmm.engine import Batch
from streamhmm.jobs.listener import Listener
from streamhmm.jobs.observations import Item, Logs, Observations, by_key
from streamhmm.jobs.overrides import Overrides
from streamhmm.jobs.sequences import SequenceReader
from streamhmm.jobs.spacing import Spacing, noticing_uneven_times
from streamhmm.jobs.trainer import HEAD, Facts, Trainer
from streamhmm.jobs.training_options import TrainingOptions
from streamhmm.jobs.value_checks import ValueCheck
from streamhmm.model import HMM, MarkovChain
from streamhmm.model.timing import Timing


class Training(NamedTuple):
    model: HMM | MarkovChain
    #: How it went, as `train --output jsonl` gives it.
    facts: Facts
    rejected: int


def train(
    logs: Logs,
    options: TrainingOptions,
    overrides: Overrides | None = None,
    listener: Listener | None = None,
    save: Callable[[HMM], None] = lambda model: None,
) -> Training:
    """Learns a model, from labels if the logs' options name their column.

    Online training hands its model to `save` every `options.save_every` observations.
    """
    job = _Job(logs, options, overrides or Overrides(), listener or Listener())
    model, facts = job.learn(job.items, save)
    return Training(model, facts, job.read.rejections.report())


def train_per_stream(
    logs: Logs,
    options: TrainingOptions,
    overrides: Overrides | None = None,
    listener: Listener | None = None,
) -> Iterator[tuple[str, Training | ModelError]]:
    """Each stream's own model, or why it has none. `rejected` counts that stream's rows."""
    if options.chain or options.online:
        raise ModelError(
            f"--per-stream does not go with --{'chain' if options.chain else 'online'}"
        )
    listener = listener or Listener()
    job = _Job(logs, options, overrides or Overrides(), listener)
    rejections = job.read.rejections
    with listener.reading(job.read.reader):
        streams = by_key(job.items, str)
    if not streams:
        raise ModelError("there are no observations: the input is empty")
    for name in list(streams):
        before = rejections.count
        try:
            with listener.concerning(name):
                model, facts = job.learn(iter(streams.pop(name)))
        except ModelError as error:
            yield name, error
        else:
            yield name, Training(model, facts, rejections.count - before)
    rejections.report()


class _Job:
    def __init__(
        self, logs: Logs, options: TrainingOptions, overrides: Overrides, listener: Listener
    ) -> None:
        self._labelled = logs.options.label_column is not None
        options.check(overrides, self._labelled)
        self._options, self._overrides, self._listener = options, overrides, listener
        if logs.options.feature_column is None:
            columns = options.columns_with(logs.options.columns)
            logs = replace(logs, options=replace(logs.options, columns=columns))
        trainer = Trainer(options, overrides, listener)  # It refuses a wrong call before reading.
        self._encoder = trainer.encoder
        given = {**Timing()._asdict(), **overrides.timing}
        self._timing = trainer.initial.timing if trainer.initial else Timing.checked(**given)
        encoders = [] if self._encoder is None else [self._encoder]
        self.read = Observations(
            logs.under([self._timing]),
            listener,
            encoders,
            options.reads_numbers,
            options.by_column,
            separate_files=True,
        )
        self.items: Iterator[Item] = iter(self.read)
        if self._timing.every is None and not options.chain:
            self.items = noticing_uneven_times(self.items, logs.options, listener.notice)

    def learn(
        self, items: Iterator[Item], save: Callable[[HMM], None] = lambda model: None
    ) -> tuple[HMM | MarkovChain, Facts]:
        options, listener, timing = self._options, self._listener, self._timing
        # A live feed that refines a model must not wait for a look at its silences.
        needs_hold = timing.every and not timing.hold and not (options.online and options.initial)
        with listener.reading(self.read.reader):
            head = _head(items, 1)
            by_feature = any(isinstance(item, Batch) and item.features is not None for item in head)
            if needs_hold or (by_feature and not options.initial):
                head += _head(items, HEAD if options.online or options.chain else math.inf)
        batches = [item for item in head if isinstance(item, Batch)]
        features = self._features(batches, by_feature)
        if needs_hold:
            timing = self._with_hold(batches, features)
        check = ValueCheck(options, features, self._encoder)
        read = SequenceReader(self.read, chain(_emptying(head), items), timing, check)
        trainer = Trainer(options, replace(self._overrides, **timing._asdict()), listener)
        model: HMM | MarkovChain
        if options.chain:
            model, facts = trainer.chain(read)
        elif options.online:
            model, facts = trainer.online(read, save)
        else:
            model, facts = trainer.in_memory(read, self._labelled)
        return model, {"observations": read.accepted, **timing.written(), **facts}

    def _features(self, batches: list[Batch], by_feature: bool) -> tuple[str, ...] | None:
        options = self._options
        if options.initial is not None:
            return options.initial.observed.features
        if not by_feature:
            if options.features:
                raise ModelError(
                    "--feature picks from --feature-column; for a column, give --column"
                )
            return self.read.columns
        named = chain.from_iterable(batch.features or () for batch in batches)
        found = [name for name in dict.fromkeys(named) if isinstance(name, str) and name]
        features = options.columns_with(tuple(options.features or ())) or tuple(sorted(found))
        if lacking := [name for name in features if name not in found]:
            raise ModelError(
                f"no row has the feature {brief(lacking[0])}; there are {listing(found) or 'none'}"
            )
        return features

    def _with_hold(self, batches: list[Batch], features: tuple[str, ...] | None) -> Timing:
        spacing, timing = Spacing(self.read.reader.options), self._timing
        for batch in batches:
            spacing.add(batch)
        if (hold := spacing.hold(timing.every or 0, features)) is None:
            return timing
        if hold.outages:
            self._listener.notice(
                f"took {counted(hold.outages, 'silence')} of over {duration_text(hold.seconds)} "
                "for outages; if the last reading stood through them, give a longer --hold"
            )
        return timing._replace(hold=hold.seconds)


def _head(items: Iterator[Item], rows: float) -> list[Item]:
    head = []
    for item in items:
        head.append(item)
        if isinstance(item, Batch) and (rows := rows - len(item)) <= 0:
            break
    return head


def _emptying(items: list[Item]) -> Iterable[Item]:
    """Lets go of each as it is taken."""
    items.reverse()
    while items:
        yield items.pop()
