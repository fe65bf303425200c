"""What is read where the input leaves room for doubt, and what is refused with which remedy."""

import gzip

import numpy as np
import pytest

from streamhmm.engine import mask_missing
from streamhmm.model import Categorical
from streamhmm.readers import InputError, Reader, ReadOptions
from tests.support.forms import MODELS, piped

WORDS = Categorical([[0.5, 0.25, 0.25]], ["a", "#", ","])


@pytest.fixture
def read(tmp_path):
    def values(model, text, name="log.txt", **options):
        """Each observation, or as `(line, reason)` why it was rejected."""
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        emission = MODELS[model].emission if model in MODELS else model
        if model in ("symbols", "numbers"):
            emission = None
        values.notices, values.batches, found = [], [], []
        values.reader = Reader(
            [tmp_path / name],
            ReadOptions(**options),
            emission,
            numeric=model == "numbers",
            notify=values.notices.append,
        )
        for rows in values.reader:
            values.batches.append(rows)
            rows.values = mask_missing(rows.values, values.reader.options.missing)
            shown, reasons = list(rows.values), {}
            if emission is not None:
                encoded, reasons = emission.encode_leniently(rows.values)
                shown = emission.present(encoded)
            reasons |= {row: rejection.reason for row, rejection in rows.rejected.items()}
            for row, value in enumerate(shown):
                found.append((int(rows.lines[row]), reasons[row]) if row in reasons else value)
        return found

    return values


class Rejected:
    """Equals a rejection at this line whose reason holds these words."""

    def __init__(self, line, words=""):
        self.line, self.words = line, words

    def __eq__(self, other):
        return isinstance(other, tuple) and other[0] == self.line and self.words in other[1]

    def __repr__(self):
        return f"Rejected({self.line}, {self.words!r})"


@pytest.mark.parametrize(
    ("model", "text", "options", "expected"),
    [
        ("dice", "1534662666\n", {}, [Rejected(1, "--chars")]),
        ("dna", "ACGTAC\nA\n", {}, [Rejected(1, "--chars"), "A"]),
        ("dna", "Z\nA\n", {}, [Rejected(1, "Z is not"), "A"]),
        ("dice", "9\n6\n", {}, [Rejected(1, "9 is not"), 6]),
        ("dice", "banana\n", {}, [Rejected(1, "banana")]),
        ("dice", "banana\n6\n", {"header": False}, [Rejected(1, "banana"), 6]),
        ("dice", "1\n6\n", {"header": True}, [6]),
        ("dice", "roll\nabout 6\n#DIV/0!\n1\n", {}, [Rejected(2), Rejected(3), 1]),
        ("dice", "1,,3\n,4\n", {}, [1, None, 3, None, 4]),
        ("dice", "1 2\n\n# 3\n4 x 5\n", {}, [1, 2, 4, Rejected(4), 5]),
        ("dice", 'connecting\n{"stream": "a", "obs": 6}\n', {}, [Rejected(1), 6]),
        ("dice", '{"obs": 6\n{"obs": 1}\n', {}, [Rejected(1, "JSON"), 1]),
        ("dice", "[1,\n 9,\n {}, 2,\n7]", {}, [1, Rejected(2), Rejected(3), 2, Rejected(4)]),
        ("dice", "[\n1,\n2,\n", {}, [1, 2, Rejected(4, "cut off")]),
        ("dice", "12\n3x\n", {"chars": True}, [1, 2, 3, Rejected(2)]),
        ("dna", ">a\nAnC\nN\n", {"missing": ("N",)}, ["A", None, "C", None]),
        (WORDS, "a\n#\n,\n# note\na , #\n", {}, ["a", "#", ",", "a", ",", "#"]),
        ("thermometer", "3,5\n", {}, [Rejected(1, "--decimal ,")]),
        ("thermometer", "3,5\n4\n2,25\n", {}, [Rejected(1, "--decimal"), 4, Rejected(3)]),
        ("thermometer", "3,5 4,5\n", {}, [Rejected(1, "--decimal"), Rejected(1)]),
        ("thermometer", "2.5\n1,234.5\n", {}, [2.5, Rejected(2, "one number or several")]),
        ("thermometer", "3,5\n", {"decimal": ","}, [3.5]),
        ("thermometer", "3,5\n", {"format": "tokens"}, [3, 5]),
        ("thermometer", "3, 5\n", {}, [3, 5]),
        ("thermometer", "1,2,3\n3,5\n", {}, [1, 2, 3, 3, 5]),
        ("thermometer", '"3,5"\n', {}, [3.5]),
        ("thermometer", "3,5;4,5\n", {}, [3.5, 4.5]),
        ("thermometer", 'v\n"1,234"\n', {}, [Rejected(2, "decimals or thousands")]),
        ("thermometer", 'v\n"1,234"\n', {"decimal": "."}, [1234]),
        ("thermometer", 'v\n"1,234"\n', {"decimal": ","}, [1.234]),
        ("thermometer", "at;v\na;1.234\nb;2.5\n", {"columns": ("v",)}, [1.234, 2.5]),
        ("thermometer", "at;v\na;1.234\nb;2,5\n", {"columns": ("v",)}, [1234, 2.5]),
        ("thermometer", "at;v\na;\u22121\u202f234,5\n", {"columns": ("v",)}, [-1234.5]),
        ("thermometer", "at,v\na,3,5\nb,4\n", {"columns": ("v",)}, [Rejected(2, "quoted"), 4]),
        (
            "thermometer",
            "at,v\na,3\nb\nTotal,3\n",
            {"columns": ("v",)},
            [3, Rejected(3), Rejected(4)],
        ),
        (
            "thermometer",
            "at,v\na,-999.0\nb,1\n",
            {"columns": ("v",), "missing": ("-999",)},
            [None, 1],
        ),
        ("thermometer", "n,v\n1,3,5\n2,4,5\n", {"columns": ("v",)}, [Rejected(2), Rejected(3)]),
        ("thermometer", '"n","v"\n"1",3,5\n', {"columns": ("v",)}, [5]),
        ("symbols", 'a\n""""\na\n', {}, ["a", '"', "a"]),
        ("thermometer", "2027 log\ntemp\n20.5\n", {}, [20.5]),
        ("thermometer", "cost\n$3.80\n$1,200.00\n", {}, [3.8, 1200]),
        ("thermometer", "$3.80\n$1,200.00\n", {}, [3.8, Rejected(2, "one number or several")]),
        ("thermometer", "temp\n3,5 °C\n4,25 °C\n", {}, [3.5, 4.25]),
        ("thermometer", "power\n3.8W\n4W\n", {}, [3.8, 4]),
        ("dice", "who,roll\nAl,six\nBo,3\nCy,4\n", {"columns": ("roll",)}, [Rejected(2), 3, 4]),
        ("numbers", "room,v\n1A,2.5\n2B,3.5\n", {}, [2.5, 3.5]),
        ("numbers", "TOA5,a,1,b,2\nat,v\nTS,W\n,Avg\n8:00,2.5\n8:01,3\n", {}, [2.5, 3]),
        ("dice", "6 pips\n1\n", {}, [6, Rejected(1), 1]),
        ("dice", "Log\nroll,\n6,\n5,\n", {}, [6, 5]),
        ("dna", '"x"\n"A"\n"C"\n', {}, ["A", "C"]),
        ("symbols", "sky\nsun\nrain\n", {"name": "log.csv"}, ["sun", "rain"]),
        ("symbols", '[\n"a",\n"b"\n]\n', {}, ["a", "b"]),
        ("symbols", "[6]\n[5]\n", {}, [6, 5]),
        ("weather", "1,2\nNA\n3\n", {}, [[1, 2], None, Rejected(3)]),
        ("symbols", "the cat , the dog\n", {}, ["the", "cat", ",", "the", "dog"]),
        ("symbols", "sky\nsun\nsun\nrain\nrain\n", {}, ["sun", "sun", "rain", "rain"]),
        ("symbols", "It\nwas\na\ndark\nnight\n", {}, ["It", "was", "a", "dark", "night"]),
        ("symbols", "12345678\n", {"format": "tokens"}, ["12345678"]),
    ],
)
def test_what_is_read(read, model, text, options, expected):
    assert read(model, text, **options) == expected


COUNTED = "".join(f"{n},{n % 6 + 1}\n" for n in range(1, 6))
APART = "".join(f"{20 + n % 3}.5,{60 - n % 4}.5\n" for n in range(10))


@pytest.mark.parametrize(
    ("model", "text", "options", "words"),
    [
        ("dice", "time,roll\n1,6\n", {}, "'time', 'roll': choose with --column"),
        ("dice", "time,roll\n1,6\n", {"columns": ("die",)}, "no column 'die'.*'time', 'roll'"),
        ("dice", "roll\n6\n", {"columns": ("die",)}, "no column 'die'.*'roll'"),
        ("dice", "6\n1\n", {"columns": ("die",)}, "no column 'die'.*no header"),
        ("dice", "a,a\n1,6\n", {"columns": ("a",)}, "several columns.*1 or 2"),
        ("dice", "a,b\n1,6\n", {"columns": ("a", "b")}, "one column, but --column names 2"),
        ("dice", COUNTED, {}, "--column N.*--format tokens"),
        ("dice", "09:00,6\n09:01,1\n", {}, "--column N"),
        ("thermometer", "1700000000,20.5\n", {}, "--column N"),
        ("thermometer", "20.5 55\n21.5 54\n21 56\n", {}, "--column N"),
        ("thermometer", "20.5\t21\n21.5\t20\n", {}, "--column N"),
        ("thermometer", APART, {}, "--column N"),
        ("thermometer", "v\n" + COUNTED, {}, "a row's name.*--decimal"),
        ("weather", "humidity,wind\n1,2\n", {}, "reads temp, humidity.*'wind'"),
        ("numbers", "1.5 2.5\n2.5 1.5\n", {}, "--format tokens.*--format csv"),
        ("symbols", "1534662666\n", {}, "--chars"),
        ("dice", "roll\n6\n".encode("utf-16"), {}, "not UTF-8.*--encoding"),
        ("dice", "Log\nté,roll\n1,6\n".encode("cp1252"), {"columns": ("roll",)}, "--encoding"),
        ("dice", b"PK\x03\x04\x14\x00\xff\x01\n", {}, "save the sheet as CSV"),
        ("dice", "6\n", {"encoding": "rot13"}, "not a known text encoding"),
        ("dice", "[\n1,\n2\n3]\n", {}, "line 4: the JSON array needs a comma"),
    ],
)
def test_what_is_refused_and_how_to_settle_it(read, model, text, options, words):
    with pytest.raises(InputError, match=words):
        read(model, text, **options)


def test_a_guessed_header_is_announced_and_a_named_one_is_not(read):
    assert read("dice", "banana\n6\n") == [6]
    assert "banana" in read.notices[0]
    assert "--no-header" in read.notices[0]
    assert read("dice", "roll\n6\n", columns=("roll",)) == [6]
    assert not read.notices


def test_an_index_or_a_label_is_no_feature(read):
    text = "year,count,source,state\n" + "".join(
        f"{1900 + n},{n % 3},USGS,{n % 2}\n" for n in range(10)
    )
    assert read("numbers", text) == [n % 3 for n in range(10)]
    assert read.reader.columns == ("count",)
    assert "count" in read.notices[0]


def test_words_and_tags_stay_as_they_are(read):
    sentences = [['"', "Hi", '"', "#", "NA", ","], ["#1", "1,000", '"'], ["[", "{", ">", "don't"]]
    for start in range(3):
        ordered = sentences[start:] + sentences[:start]
        text = "\n".join("".join(f"{word}\tTAG\n" for word in words) for words in ordered)
        found = read("symbols", "# text\n" + text, label_column="2", split_on_blank=True)
        assert found == [word for words in ordered for word in words]
        (rows,) = read.batches
        assert rows.labels == ["TAG"] * 13
        assert rows.breaks == [len(ordered[0]), len(ordered[0] + ordered[1])]


@pytest.mark.parametrize(
    ("model", "text", "options"),
    [
        ("dice", "1 2\n\n3\n# x\n4\n", {}),
        ("dice", "12\n\n3\n4\n", {"chars": True}),
        ("weather", "1,1\n2,2\n\n3,3\n4,4\n", {}),
        ("dice", '{"obs":1}\n{"obs":2}\n\n{"obs":3}\n', {}),
    ],
)
def test_a_blank_line_ends_a_sequence_on_request(read, model, text, options):
    read(model, text, split_on_blank=True, **options)
    starts = np.cumsum([0, *map(len, read.batches)])
    breaks = [
        at + row for at, rows in zip(starts, read.batches, strict=False) for row in rows.breaks
    ]
    assert breaks == [2]


def test_only_the_line_with_other_bytes_is_lost(read):
    text = b"roll,who\n6,Al\n# caf\xe9\n1,Zo\xeb\n2,Al\n"
    assert read("dice", text, columns=("roll",)) == [6, Rejected(4, "--encoding"), 2]


def test_a_cut_off_archive_keeps_what_came_before(read):
    rolls = np.random.default_rng(0).integers(1, 7, 100_000).tolist()
    whole = gzip.compress("".join(f"{roll}\n" for roll in rolls).encode())
    *found, last = read("dice", whole[: len(whole) // 2])
    assert len(found) > 40_000
    assert found[:-1] == rolls[: len(found) - 1]
    assert "cut off" in last[1]


def test_records_of_one_name_stay_apart(read):
    assert read("dna", ">x\nAC\n>x\n# y\nGZ\n") == ["A", "C", "G", Rejected(5)]
    assert read.batches[0].streams == ["x", "x", "x (2)", "x (2)"]


def test_a_header_is_found_below_long_comments_and_above_long_rows(read):
    names = ",".join(f"sensor-{n}" for n in range(20_000))
    text = "# note\n" * 9_000 + f"{names},roll\n" + ("20.25," * 20_000 + "6\n") * 3 + "x\n"
    assert read("dice", text, columns=("roll",)) == [6, 6, 6, Rejected(9_005)]


def test_a_pipe_may_cut_a_character_in_half():
    with piped([b"a", b"\xc3", b"\xa9", b"\r", b"\nb"]):
        batches = list(Reader([], ReadOptions(chars=True)))
    assert [value for rows in batches for value in rows.values] == ["a", "é", "b"]


def test_a_pipe_goes_on_after_a_broken_array():
    with piped([b"[1,\n", b"2 oops\n", b"3\n"]):
        batches = list(Reader([], None, MODELS["dice"].emission))
    assert [value for rows in batches for value in rows.values] == [1, 2, None, 3]
