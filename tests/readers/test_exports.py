"""Other tools' exports give, through every command, what the same data gives in a clean file."""

import json
import re
import sys
from datetime import datetime
from pathlib import Path

import numpy as np
import openpyxl
import pyarrow as pa
import pytest
from pyarrow import parquet

from streamhmm import HMM, Categorical, Gaussian, MarkovChain, fit, load
from tests.support.cli import run

POWER = [3.5, -2.0, 4.25, 2.5, 510.5, 480.0, 495.5, 3.0, 2.75, 505.0, 520.25, 1.5]
STATES = ["running" if power > 100 else "idle" for power in POWER]
TIMES = [f"2026-03-01 08:{minute:02}:00" for minute in range(len(POWER))]
ROWS = list(zip(TIMES, POWER, STATES, strict=True))
GAPPED = [(time, "" if row in (0, 5) else x, state) for row, (time, x, state) in enumerate(ROWS)]
FLAGS = "--column power --time-column time"
STICKY = {"start": [0.5, 0.5], "transitions": [[0.9, 0.1], [0.1, 0.9]]}
PLUG = HMM(**STICKY, emission=Gaussian([3, 500], [4, 1600]), states=["idle", "running"])


def table(rows, form="{},{},{}", header="time,power,state"):
    return "".join(f"{line}\n" for line in [header, *(form.format(*row) for row in rows)])


def messages(rows, shape=lambda power: {"power": power}):
    return "".join(
        json.dumps({"time": time, **shape(power), "state": state}) + "\n"
        for time, power, state in rows
    )


def worded(rows):
    words = iter(["unavailable", "unknown"])
    return [(time, next(words) if power == "" else power, state) for time, power, state in rows]


def save_workbook(path, sheets=("Log",)):
    book = openpyxl.Workbook()
    for title in sheets:
        sheet = book.create_sheet(title)
        for row in [["Washer"], [], ["time", "power", "state"]]:
            sheet.append(row)
        for time, power, state in GAPPED:
            sheet.append([datetime.fromisoformat(time), power or None, state])
    book.save(path)


def save_parquet(path):
    times = pa.array(map(datetime.fromisoformat, TIMES), pa.timestamp("s")).cast("string")
    columns = {"time": times, "power": [row[1] or None for row in GAPPED], "state": STATES}
    parquet.write_table(pa.table(columns), path)


def save_array(path):
    with open(path, "wb") as file:
        np.save(file, np.array(ROWS, [("time", "U19"), ("power", "f8"), ("state", "S7")]))


@pytest.fixture
def results(tmp_path, monkeypatch):
    """What each command makes of a log, which is text or a function that saves it."""
    monkeypatch.chdir(tmp_path)

    def of(log, flags=FLAGS, model=PLUG, labels="--label-column state", status=0):
        model.save("model.toml")
        log("log.dat") if callable(log) else Path("log.dat").write_text(log, "utf-8")
        given, family = ["log.dat", *flags.split()], "gaussian" if model is PLUG else "categorical"
        found = {}
        for command in ("decode", "score"):
            records = run(command, "model.toml", *given, status=None).records()
            found[command] = [record for record in records if record["type"] != "error"]
        given += labels.split()
        how = [] if labels else ["--states", 1]
        run("train", *given, *how, "--emission", family, "-o", "new.toml", status=status)
        found["train"] = re.sub(r"(?m)^(features =|#).*\n", "", Path("new.toml").read_text())
        if labels:
            evaluated = run("evaluate", "model.toml", *given, "--output", "jsonl", status=None)
            found["evaluate"] = evaluated.records()
        run("report", "model.toml", *given, "-o", "report.html", status=None)
        if not status:  # A report lists the lines that were rejected.
            found["report"] = Path("report.html").read_text()
        assert all(found.values())
        return found

    return of


CLEAN = table(ROWS)
NEGATIVES = [(time, f"({-x})" if x < 0 else x, state) for time, x, state in ROWS]
EXPORTS = {
    "newest first": (table(ROWS[::-1]), CLEAN),
    "newest message first": (messages(ROWS[::-1]), CLEAN),
    "negatives in brackets": (table(NEGATIVES), CLEAN),
    "a unit": (table(ROWS, "{},{} W,{}"), CLEAN),
    "a currency sign": (table(NEGATIVES, "{},${},{}"), CLEAN),
    "a unit and a decimal comma": (
        table(ROWS, "{};{}\u00a0°C;{}", "time;power;state").replace(".", ","),
        CLEAN,
    ),
    "rows of units": (table(ROWS, header="time,power,state\nTS,[%],-\n,Avg,Smp"), CLEAN),
    "names in three rows": (table(ROWS, header="Price,power,state\nTicker,AB,AB\ntime,,"), CLEAN),
    "a second table": (
        table(ROWS[:6])
        + "\n#group\n"
        + table(ROWS[6:], "{2},north,{0},{1}", "state,at,time,power"),
        CLEAN,
    ),
    "a second table as wide": (
        table(ROWS[:6]) + table(ROWS[6:], "{2},{0},{1}", "state,time,power"),
        CLEAN,
    ),
    "unavailable": (table(worded(GAPPED)), table(GAPPED)),
    "unavailable in messages": (messages(worded(GAPPED)), table(GAPPED)),
    "an array": (save_array, CLEAN),
    "Parquet": (save_parquet, table(GAPPED)),
    "a workbook": (save_workbook, table(GAPPED)),
}


@pytest.mark.parametrize("name", EXPORTS)
def test_an_export_gives_the_clean_result(results, name):
    export, clean = EXPORTS[name]
    assert results(export) == results(clean)


@pytest.mark.parametrize(
    ("path", "shape"),
    [
        ("SDS0X1.PM2.5", lambda x: {"SDS0X1": {"PM2": 0, "PM2.5": x}}),
        ("metrics.AC.Power.value", lambda x: {"metrics": [{}, {"name": "AC.Power", "value": x}]}),
    ],
)
def test_a_path_finds_dotted_keys_and_named_items(results, path, shape):
    assert results(messages(ROWS, shape), f"--field power={path} --time-field time") == results(
        CLEAN
    )


def test_a_bad_first_line_costs_only_itself(results):
    log, flags = messages(ROWS, lambda x: {"power": x, "half": x / 2}), "--field power"
    found = results("// exported 2026\n" + log, flags, status=None)
    clean = results(log, flags)
    assert (found["decode"], found["train"]) == (clean["decode"], clean["train"])
    assert found["score"][0]["log_likelihood"] == clean["score"][0]["log_likelihood"]
    run("train", "log.dat", *(vector := ["--field", "power", "--field", "half"]), *TWO, "a.toml")
    Path("log.dat").write_text("// exported 2026\n" + log)
    run("train", "log.dat", *vector, *TWO, "b.toml", status=None)
    assert np.array_equal(load("a.toml").emission.means, load("b.toml").emission.means)


TWO = ["--states", 2, "--emission", "gaussian", "-o"]


def test_names_that_look_alike_are_one_stream(results):
    def log(names):
        rows = [(*row, names[index % 4]) for index, row in enumerate(ROWS)]
        return table(rows, "{},{},{},{}", "time,power,state,stream")

    alike = log(["Caf\u00e9", "Pit 1", "Cafe\u0301", "Pit\u00a01"])
    assert results(alike) == results(log(["Caf\u00e9", "Pit 1"] * 2))


def symbols_model(symbols):
    rising = np.arange(1, len(symbols) + 1) / sum(range(len(symbols) + 1))
    return HMM(**STICKY, emission=Categorical([rising, rising[::-1]], symbols), states=["a", "b"])


def test_unsure_bases_are_missing(results):
    model, flags = symbols_model(list("ACGT")), {"labels": ""}
    fasta = ">chr\nNNacgtRACGTTGCAACGTACGGT\nyACGTnACGTACGTTTGCA\n"
    gapped = re.sub("[NRnYy]", "?", fasta)
    assert results(fasta, "", model, **flags) == results(gapped, "--missing ?", model, **flags)


def test_a_protein_keeps_its_letters(results):
    results(">p\nMKVNRYSWHD\n", "", symbols_model(list("MKVNRYSWHD")), labels="")
    assert len(load("new.toml").emission.symbols) == 10


def test_rows_for_spans_of_words_are_no_words(results):
    rows = ["1\tWe\t_\ta", "2-3\tcan't\t_\t_", "2\tca\t_\tb", "3\tn't\t_\tb", "3.1\tgo\t_\t_"]
    lines = [
        row + ("\t_\t_\t_\t_\t_\t_\n" if row[-1] == "_" else "\t_\t_\t0\tx\t_\t_\n") for row in rows
    ]
    how = "--column 2", symbols_model(["We", "ca", "n't"]), "--label-column 4"
    words = [line for line in lines if line[1] == "\t"]
    assert results("".join(lines * 3), *how) == results("".join(words * 3), *how)


def test_a_spreadsheets_error_is_no_symbol(results):
    how, rolls = ("--column roll", symbols_model([1, 3, 6])), "n,roll,state\n1,3,a\n3,6,b\n4,1,a\n"
    found = results(rolls.replace("3,6", "2,#DIV/0!,a\n3,6"), *how, status=1)
    clean = results(rolls, *how)
    assert (found["train"], found["decode"]) == (clean["train"], clean["decode"])


def test_codes_with_leading_zeros_stay_apart(results):
    spins, wheel = ["0", "00", "17", "00", "0", "00"], (0, "00", 17)
    found = results("\n".join(spins), "", symbols_model(wheel), labels="")
    assert [record["obs"] for record in found["decode"] if "obs" in record][:3] == list(wheel)
    assert load("new.toml").emission.symbols == wheel
    assert fit([spins], n_states=1).model.emission.symbols == wheel
    assert MarkovChain.fit([spins]).symbols == wheel
    assert MarkovChain.fit([["07", "8", "8.0", "unavailable"]]).symbols == (7, 8)


def test_identifiers_are_no_features(results):
    rows = [(*row, 9 - 2 * index % 7) for index, row in enumerate(NEGATIVES)]
    header = "event-id,time,power,tagID,tag-local-identifier"
    Path("tags.csv").write_text(table(rows, "{3},{0},{1},{3},800{3}", header))
    run("train", "tags.csv", *TWO, "tags.toml")
    assert load("tags.toml").emission.features == ("power",)


def test_features_in_rows_of_their_own_are_merged_by_time(results):
    HMM(**STICKY, emission=Gaussian([[3, 3], [500, 500]], [[4, 4]] * 2, features=["a", "b"])).save(
        "two.toml"
    )
    found = []
    for order in (lambda row: row[2]), (lambda row: row[0]):
        rows = sorted(((time, x, name) for time, x, _ in ROWS for name in "ab"), key=order)
        Path("log.csv").write_text(table(rows, header="time,power,entity"))
        flags = [*FLAGS.split(), "--feature-column", "entity"]
        found.append(run("decode", "two.toml", "log.csv", *flags).records("posterior"))
    assert found[0] == found[1]
    assert found[0][-1]["obs"] == [1.5, 1.5]


@pytest.mark.parametrize("log", ["y,x,c\n1,2,3\n", '{"y": 1, "x": 2, "c": 3}\n'])
def test_columns_are_mapped_to_features_by_name(results, log):
    HMM([1], [[1]], Gaussian([[0] * 3], [[1] * 3], features=["a", "b", "c"])).save("abc.toml")
    decoded = run("decode", "abc.toml", "--column", "b=y", "--column", "a=x", stdin=log)
    assert decoded.records("posterior")[0]["obs"] == [2, 1, 3]
    refused = run("decode", "abc.toml", "--column", "d=y", stdin=log, status=2)
    assert "the feature d, but the model reads a, b, c" in refused.stderr


@pytest.mark.parametrize("shape", [(12,), (12, 1), (6, 2)])
def test_a_plain_array_is_read_exactly(results, shape):
    array = np.reshape(POWER, shape) / 7
    np.save("log.npy", array)
    run("train", "log.npy", *TWO, "new.toml")
    records = run("decode", "new.toml", "log.npy").records("posterior")
    assert np.ravel([record["obs"] for record in records]).tolist() == array.ravel().tolist()


@pytest.mark.parametrize(
    ("log", "status", "words"),
    [
        (
            table(ROWS, "{},{} W,{}").replace("480.0 W", "0.48 kW"),
            1,
            "in kW, but the column is in W",
        ),
        (table(ROWS[::2] + ROWS[1::2][::-1]), 2, "runs backwards at line 9.*sort the rows"),
        (table(ROWS[6:] + ROWS[:6]), 0, "runs backwards at line 8"),
        (CLEAN + table(ROWS, header="time,volts,state"), 2, "line 14 begins another table.*power"),
        (
            lambda path: save_workbook(path, ("May", "June")),
            2,
            "May, June: choose one with --sheet",
        ),
        (lambda path: Path(path).write_bytes(b"PAR1\x15\x00"), 2, "cannot be read as Parquet"),
    ],
)
def test_what_is_in_doubt_is_said(results, log, status, words):
    PLUG.save("model.toml")
    log("log.dat") if callable(log) else Path("log.dat").write_text(log)
    outcome = run("score", "model.toml", "log.dat", *FLAGS.split(), status=status)
    assert re.search(words, outcome.stderr)


def test_a_sheet_is_chosen_by_name(results):
    two = results(lambda path: save_workbook(path, ("May", "June")), f"{FLAGS} --sheet June")
    assert two == results(table(GAPPED))


@pytest.mark.parametrize(
    ("save", "library"), [(save_parquet, "pyarrow"), (save_workbook, "openpyxl")]
)
def test_a_missing_library_names_the_extra(tmp_path, monkeypatch, save, library):
    save(tmp_path / "log")
    monkeypatch.setitem(sys.modules, library, None)
    assert "streamhmm[tables]" in run("score", "casino", tmp_path / "log", status=2).stderr
