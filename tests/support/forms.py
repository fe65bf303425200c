"""The same observations, saved in each of the ways that people and programs save them."""

import gzip
import io
import json
import sys
from contextlib import contextmanager
from typing import NamedTuple
from unittest import mock

from streamhmm import HMM, Categorical, Gaussian, load
from streamhmm.cli.decode import command as decode
from streamhmm.readers import ReadOptions
from tests.support.cases import DURBIN_ROLLS

ROLLS = DURBIN_ROLLS[40:80]
GAPPY_ROLLS = [None if t in (0, 7, 8) else roll for t, roll in enumerate(ROLLS)]
READINGS = [round(17.25 + 1.5 * roll - 0.37 * (t % 7), 2) for t, roll in enumerate(ROLLS)]
READINGS[3:6] = [1234.5, -3.25, 2500]
VECTORS = [[reading, None if t == 9 else 40.5 + t % 9] for t, reading in enumerate(READINGS)]
BASES = ["ACGT"[roll % 4] for roll in ROLLS]
PLAYS = [("run", "short pass", "long pass")[roll % 3] for roll in ROLLS]


def _two_states(emission):
    return HMM([0.5, 0.5], [[0.9, 0.1], [0.2, 0.8]], emission, ["usual", "odd"])


MODELS = {
    "dice": load("casino"),
    "thermometer": _two_states(Gaussian([20.0, 900.0], [25.0, 1e6])),
    "weather": _two_states(
        Gaussian([[20, 45], [900, 50]], [[25, 9], [1e6, 9]], features=["temp", "humidity"])
    ),
    "dna": _two_states(Categorical([[0.25] * 4, [0.1, 0.4, 0.4, 0.1]], list("ACGT"))),
    "plays": _two_states(Categorical([[0.1, 0.1, 0.8], [0.8, 0.15, 0.05]], sorted(set(PLAYS)))),
}


class Form(NamedTuple):
    model: str
    values: list
    text: str | bytes
    flags: str = ""
    name: str = "log.txt"
    streams: list | None = None
    times: list | None = None
    #: What `train` needs besides, since it has no model to ask.
    train_flags: str = ""

    @property
    def data(self):
        return self.text if isinstance(self.text, bytes) else self.text.encode()

    def options(self):
        flags = decode.make_context("decode", ["model", *self.flags.split()]).params
        names = flags.keys() & ReadOptions.__dataclass_fields__
        return ReadOptions(**{name: flags[name] for name in names})

    def clean(self):
        """The plainest file that says the same."""
        messages = [{"obs": value} for value in self.values]
        for key, column in (("stream", self.streams), ("time", self.times)):
            for message, cell in zip(messages, column or [], strict=False):
                message[key] = cell
        return "".join(json.dumps(message) + "\n" for message in messages)


def each(template, values, header="", absent=""):
    """A line for each value. The template may use {t}, {n} (from 1), {table} and {time}."""
    lines = []
    for t, value in enumerate(values):
        cells = [absent if c is None else c for c in (value if type(value) is list else [value])]
        lines.append(template.format(*cells, t=t, n=t + 1, table=TABLES[t], time=TIMES[t]) + "\n")
    return header + "".join(lines)


def wrapped(values, width, separator):
    lines = (values[start : start + width] for start in range(0, len(values), width))
    return "".join(separator.join(map(str, line)) + "\n" for line in lines)


def european(text):
    return text.translate(str.maketrans(",.", ";,"))


TABLES = [f"Café {t % 3}" for t in range(len(ROLLS))]
TIMES = [f"2027-01-02T09:00:{t:02}Z" for t in range(len(ROLLS))]
PLAIN = each("{0}", ROLLS)
TABLE = each("{time},{table},{0},ok", ROLLS, "time,table,roll,note\n")
SENSOR = each("{time},{0},{1}", VECTORS, "time,temp,humidity\n")
DEVICE = '{{"id":"{table}","at":{{"utc":"{time}"}},"n":{0},"sensor":{{"value":{0}}}}}'
TABLE_FLAGS = "--column roll --stream-column table --time-column time"


def dice(text, flags="", **more):
    return Form("dice", more.pop("values", ROLLS), text, flags, **more)


def table(text, flags=TABLE_FLAGS, name="log.csv", **more):
    return dice(text, flags, name=name, streams=TABLES, times=TIMES, **more)


def thermometer(text, flags="", **more):
    return Form("thermometer", more.pop("values", READINGS), text, flags, **more)


def weather(text, flags="", **more):
    return Form("weather", VECTORS, text, flags, **more)


FORMS = {
    "one a line": dice(PLAIN),
    "no last line end": dice(PLAIN.rstrip()),
    "CRLF and a byte-order mark": dice("\ufeff" + PLAIN.replace("\n", "\r\n")),
    "CR": dice(PLAIN.replace("\n", "\r")),
    "blank lines and comments": dice("# Table 7\n\n" + PLAIN.replace("6\n", "6\n \n# 6\n,,\n")),
    "remarks after values": dice(PLAIN.replace("5\n", "5  # recount\n")),
    "padding and 6.0": dice(each("  {0}.0\t", ROLLS)),
    "spaces": dice(wrapped(ROLLS, 7, " ")),
    "spaces, in even rows": dice(wrapped(ROLLS, 4, "  ")),
    "commas": dice(wrapped(ROLLS, 7, ",")),
    "commas and spaces, on one line": dice(wrapped(ROLLS, 99, ", ")),
    "commas that end the lines": dice(wrapped(ROLLS, 8, ",").replace("\n", ",\n")),
    "characters": dice("# Table 7\n" + wrapped(ROLLS, 17, ""), "--chars"),
    "characters in a column": dice(
        "day,rolls\n" + "".join(f"Mon,{line}\n" for line in wrapped(ROLLS, 9, "").split()),
        "--chars --column rolls",
    ),
    "JSON Lines": dice(each('{{"obs": {0}}}', ROLLS)),
    "JSON Lines among bare values": dice(PLAIN.replace("6\n", '{"obs": "6", "by": "Al"}\n')),
    "JSON lists a line": dice("".join(f"[{line}]\n" for line in wrapped(ROLLS, 7, ",").split())),
    "JSON array": dice(json.dumps(ROLLS), name="log.json"),
    "JSON array, indented": dice(json.dumps(GAPPY_ROLLS, indent=2), values=GAPPY_ROLLS),
    "JSON array of objects": dice(json.dumps([{"obs": roll} for roll in ROLLS], indent=1)),
    "JSON objects, indented": dice("\n".join(json.dumps({"obs": r}, indent=2) for r in ROLLS)),
    "JSON from a device": table(
        each(DEVICE, ROLLS), "--field sensor.value --stream-field id --time-field at.utc"
    ),
    "gzip": dice(gzip.compress(PLAIN.encode()), name="log.gz"),
    "gzip of a table": table(gzip.compress(TABLE.encode()), name="log.csv.gz"),
    "gzip of JSON": dice(gzip.compress(json.dumps(ROLLS, indent=1).encode()), name="log.json.gz"),
    "one column with a header": dice("Roll\n" + PLAIN, name="log.csv"),
    "one column under a title": dice("Dice log, table 7\n2027-01-02\n\nroll\n" + PLAIN),
    "one column, quoted": dice(each('"{0}"', ROLLS, '"x"\n')),
    "one column with NA": dice(each("{0}", GAPPY_ROLLS, "roll\n", "NA"), values=GAPPY_ROLLS),
    "one column with #N/A": dice(each("{0}", GAPPY_ROLLS, "", "#N/A"), values=GAPPY_ROLLS),
    "one column with empty quotes": dice(each("{0}", GAPPY_ROLLS, "", '""'), values=GAPPY_ROLLS),
    "a sensor's own code": dice(
        each("{0}", GAPPY_ROLLS, "", "-999"), "--missing -999", values=GAPPY_ROLLS
    ),
    "CSV": table(TABLE),
    "CSV from Excel": table("\ufeff" + TABLE.replace("\n", "\r\n") + ",,,\r\n,,,\r\n"),
    "CSV with a hint for Excel": table("sep=;\n" + TABLE.replace(",", ";")),
    "CSV, all quoted": table(each('"{time}","{table}","{0}"', ROLLS, '"time","table","roll"\n')),
    "CSV, padded": table(TABLE.replace(",", " ,  ")),
    "CSV with names in another case": table(TABLE.replace("time,table,roll", "TIME,Table, Roll")),
    "CSV under a title": table("Night shift,,,\nPit,7,,\n,,,\n" + TABLE),
    "CSV with empty rows and comments": table(TABLE.replace("6,ok\n", "6,ok\n,,,\n\n#x,y,1,z\n")),
    "CSV with long notes": table(TABLE.replace("5,ok", '5,"one, ""two""\n\n3,4"')),
    "CSV with stray quotes": table(TABLE.replace("6,ok", '6,"big').replace("1,ok", '1,1" die')),
    "CSV without its last empty cells": table(TABLE.replace("6,ok", "6")),
    "CSV whose rows end with a comma": table(TABLE.replace("ok\n", "ok,\n")),
    "CSV joined to another": table(TABLE.replace(TIMES[9], "time,table,roll,note\n" + TIMES[9])),
    "CSV with empty cells": table(
        each("{time},{table},{0}", GAPPY_ROLLS, "time,table,roll\n"), values=GAPPY_ROLLS
    ),
    "CSV without a header": table(
        TABLE.partition("\n")[2], "--column 3 --stream-column 2 --time-column 1"
    ),
    "CSV named like messages": table(TABLE.replace("table,roll", "stream,obs"), ""),
    "CSV in Windows-1252": table(TABLE.encode("cp1252"), TABLE_FLAGS + " --encoding cp1252"),
    "TSV": table(TABLE.replace(",", "\t"), name="log.tsv"),
    "TSV in UTF-16": table(
        TABLE.replace(",", "\t").encode("utf-16"), TABLE_FLAGS + " --encoding utf-16"
    ),
    "R's write.csv": dice(each('"{n}",{0}', ROLLS, '"","x"\n')),
    "R's write.csv2": dice(each('"{n}";{0},0', ROLLS, '"";"x"\n')),
    "R's write.table": dice(each('"{n}" {0}', ROLLS, '"x"\n')),
    "R's write.table with commas": table(
        each('"{n}","{time}","{table}",{0}', ROLLS, '"time","table","roll"\n')
    ),
    "R's write.table, unquoted": dice(each("{n}\t{0}", ROLLS, "roll\n")),
    "a pandas series": dice(each("{t},{0}", ROLLS, ",0\n")),
    "readings": thermometer(each("{0}", READINGS)),
    "readings, several a line": thermometer(wrapped(READINGS, 7, ",")),
    "readings with decimal commas": thermometer(european(each("{0}", READINGS)), "--decimal ,"),
    "readings with decimal commas and a header": thermometer(
        european(each("{0}", READINGS, "Temp\n"))
    ),
    "readings with thousands": thermometer(
        each('{time},"{0:,}"', READINGS, "at,v\n"), "--column v"
    ),
    "readings with European thousands": thermometer(
        european(each("{time},{0:_}", READINGS, "at,v\n")).replace("_", "."), "--column v"
    ),
    "vectors": weather(SENSOR),
    "vectors with semicolons and decimal commas": weather(european(SENSOR)),
    "vectors with their columns in another order": weather(
        each("{1},x,{0}", VECTORS, "Humidity,note,Temp\n"),
        train_flags="--column temp --column humidity",
    ),
    "vectors without a header": weather(each("{0},{1}", VECTORS), name="log.csv"),
    "vectors from NumPy": weather(
        each("{0} {1}", VECTORS, "# temp humidity\n", "nan"),
        train_flags="--column temp --column humidity",
    ),
    "vectors as JSON lists": weather(each("[{0}, {1}]", VECTORS, absent="null")),
    "vectors as JSON fields": weather(
        each('{{"temp": {0}, "humidity": {1}}}', VECTORS, absent="null"),
        train_flags="--field temp --field humidity",
    ),
    "FASTA": Form(
        "dna",
        BASES,
        f">one a gene\n{wrapped(BASES[:25], 10, '')}\n>two\n{wrapped(BASES[25:], 60, '').lower()}",
        streams=["one"] * 25 + ["two"] * 15,
    ),
    "letters with a header": Form("dna", BASES, each("{0}", BASES, "base\n")),
    "phrases": Form("plays", PLAYS, each("{0}", PLAYS), train_flags="--format lines"),
    "phrases with a header": Form("plays", PLAYS, each("{0}", PLAYS, "call\n")),
    "phrases between commas": Form("plays", PLAYS, wrapped(PLAYS, 7, ", "), train_flags=None),
}


class _Trickle(io.RawIOBase):
    def __init__(self, pieces):
        self._pieces, self._rest = iter(pieces), b""

    def readable(self):
        return True

    def readinto(self, buffer):
        data = self._rest or next(self._pieces, b"")
        size = min(len(buffer), len(data))
        buffer[:size], self._rest = data[:size], data[size:]
        return size


@contextmanager
def piped(pieces):
    """Standard input as a pipe that delivers these pieces one at a time."""
    with mock.patch.object(sys, "stdin", mock.Mock(buffer=_Trickle(pieces))):
        yield
