"""Reading: a numeric CSV through `score`, a device's JSON, and a column of times."""

import json
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import Row, best_seconds
from streamhmm import HMM, Gaussian
from streamhmm.base.times import TimeGrammar, iso_texts
from streamhmm.engine import Parser
from streamhmm.jobs import Logs, score
from streamhmm.readers import ReadOptions

GROUP = "Reading"
FEATURES = ["temperature", "humidity", "light", "co2"]
MODEL = HMM(
    start=[0.5, 0.5],
    transitions=[[0.99, 0.01], [0.01, 0.99]],
    emission=Gaussian(
        [[20, 25, 30, 490], [22, 27, 460, 900]], [[1, 28, 800, 9000]] * 2, features=FEATURES
    ),
)


def readings(count: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal([21, 26, 200, 700], [1, 5, 50, 99], (count, 4)), None, FEATURES)
    frame.insert(0, "time", iso_texts(1.8e9 + 10 * np.arange(count)).astype(str))
    return frame


def _score_row(work: str, frame: pd.DataFrame, path: Path, options: ReadOptions) -> Row:
    frame.to_csv(path, index=False)

    def scored() -> float:
        (record,) = score([("model", MODEL)], Logs([path], options)).records
        return record["log_likelihood"]

    assert np.isclose(scored(), MODEL.score(pd.read_csv(path)[FEATURES].to_numpy()), rtol=1e-10)
    ours, theirs = best_seconds(scored), best_seconds(lambda: pd.read_csv(path))
    each = 1e9 / len(frame)
    return Row(GROUP, work, "pandas.read_csv", ours * each, theirs * each, "ns", 1 / 2.5)


def _json_row(frame: pd.DataFrame) -> Row:
    messages = frame[:1000].round(2).to_dict("records")
    payloads = [json.dumps({"seq": seq, **each}).encode() for seq, each in enumerate(messages)]
    parser = Parser(None, len(FEATURES), FEATURES)
    ours = best_seconds(lambda: MODEL.emission.encode(parser.payloads(payloads).values))
    theirs = best_seconds(lambda: list(map(json.loads, payloads)))
    work = "A device's JSON with four readings, as numbers"
    return Row(GROUP, work, "json.loads", ours * 1e6, theirs * 1e6, "ns", 0)


def _times_row(times: list[str]) -> Row:
    ours = best_seconds(lambda: TimeGrammar().column(times))
    theirs = best_seconds(lambda: pd.to_datetime(times, format="ISO8601"))
    each = 1e9 / len(times)
    return Row(GROUP, "ISO 8601 times", "pandas.to_datetime", ours * each, theirs * each, "ns", 0)


def rows(quick: bool) -> Iterator[Row]:
    frame, timed = readings(100_000 if quick else 1_000_000), ReadOptions(time_column="time")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "log.csv")
        yield _score_row("score, a row of 4 numbers", frame[FEATURES].round(2), path, ReadOptions())
        yield _score_row("score, the same in 17 digits", frame[FEATURES], path, ReadOptions())
        yield _score_row("score, a time and 4 numbers", frame.round(2), path, timed)
    yield _json_row(frame)
    yield _times_row(frame["time"].tolist())
