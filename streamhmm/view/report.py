"""A log's timelines as one HTML file, gathered in bounded memory."""

import base64
import hashlib
import re
from collections import defaultdict
from collections.abc import Collection, Iterator

import msgspec

from streamhmm.engine import Options, Records
from streamhmm.engine.fleet import Fleet
from streamhmm.engine.merging import parts_of
from streamhmm.history.board import natural_order
from streamhmm.history.episodes import Episode, Episodes
from streamhmm.history.lanes import Lanes, overview
from streamhmm.history.losses import Losses
from streamhmm.history.timelines import MAX_TIMELINES
from streamhmm.model import HMM
from streamhmm.view import STATIC
from streamhmm.view.sheet import Sequence, Sheet

_MAX_EPISODES = 20_000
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


class Report:
    """Takes records as a writer does. Draws only the `wanted` streams, if any are named."""

    def __init__(self, labelled: bool, wanted: Collection[str] = ()) -> None:
        self._labelled = labelled
        self._wanted = frozenset(wanted)
        self._sheets: dict[str, Sheet] = {}
        #: By the fingerprint of each model that has decoded something.
        self._sheet_for: dict[bytes, Sheet] = {}
        self._episodes = Episodes(_MAX_EPISODES, _MAX_EPISODES)
        self._losses = Losses()
        self.observations = 0

    def write(self, records: Records) -> None:
        self.observations += records.observations
        self._episodes.add(events := records.events)
        self._losses.add(events)
        for part in parts_of(records):
            for block in part.blocks:
                if block.observations or len(block.decisions):
                    self._sheet(part.renderer.model).add(block)

    def close(self) -> None:
        """`html` makes the file."""

    def missing_streams(self) -> list[str]:
        drawn = {stream for sheet in self._sheets.values() for stream, _ in sheet.numbers}
        return sorted(self._wanted - drawn)

    def html(self, subject: str, fleet: Fleet) -> bytes:
        configuration = fleet.configuration
        if not self._sheets:
            self._sheet(configuration.models[0])
        options: dict[Sheet | None, Options] = {
            self._sheet_for.get(fingerprint): route.options
            for route in configuration.routes
            for fingerprint in route.fingerprints.values()
        }
        sheets = list(self._sheets.values())
        evaluation = None
        if len(self._sheet_for) == 1 and (labels := sheets[0].labels):
            evaluation = labels.evaluate(options[sheets[0]].lag)
        return _page(
            {
                "subject": subject,
                "sheets": [_described(sheet, options[sheet]) for sheet in sheets],
                **overview(sheet.lanes for sheet in sheets),
                "streams": fleet.streams.count,
                "observations": self.observations,
                "alerts": self._episodes.count,
                **self._losses.describe(),
                "note": " ".join(self._notes()),
                "evaluation": evaluation and {key: getattr(evaluation, key) for key in _EVALUATED},
                "rows": list(self._rows(sheets)),
            }
        )

    def _sheet(self, model: HMM) -> Sheet:
        if model.fingerprint not in self._sheet_for:
            if (key := Lanes(model).key) not in self._sheets:
                self._sheets[key] = Sheet(model, self._labelled, self._wanted)
            self._sheet_for[model.fingerprint] = self._sheets[key]
        return self._sheet_for[model.fingerprint]

    def _notes(self) -> Iterator[str]:
        if any(sheet.overflowed for sheet in self._sheets.values()):
            yield f"Only the first {MAX_TIMELINES:,} sequences are drawn: --stream chooses others."
        if self._episodes.count > _MAX_EPISODES:
            yield f"Only the last {_MAX_EPISODES:,} alerts are shown."
        if any(sheet.hides_labels for sheet in self._sheets.values()):
            yield "Some labels name no state and are not drawn."
        if self._labelled and len(self._sheet_for) > 1:
            yield "Accuracy is measured for one model at a time: run streamhmm evaluate for it."

    def _rows(self, sheets: list[Sheet]) -> Iterator[msgspec.Raw]:
        episodes: defaultdict[Sequence, list[Episode]] = defaultdict(list)
        for episode in self._episodes:
            if not self._wanted or episode.stream in self._wanted:
                episodes[episode.stream, episode.epoch].append(episode)
        drawn = {each: index for index, sheet in enumerate(sheets) for each in sheet.numbers}
        for sequence in sorted(
            {*drawn, *episodes},
            key=lambda each: (each not in episodes, natural_order(each[0]), each[1]),
        ):
            row = {"stream": sequence[0], "epoch": sequence[1], "episodes": episodes[sequence]}
            if (index := drawn.get(sequence)) is not None:
                row |= {"sheet": index, **sheets[index].row(sequence)}
            yield msgspec.Raw(msgspec.json.encode(row))


def _described(sheet: Sheet, options: Options) -> dict[str, object]:
    return {"layout": sheet.layout(), "lag": options.lag, "legal_path": options.legal_path}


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
