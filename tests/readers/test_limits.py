"""Input past a limit is refused; input below it takes memory that does not grow."""

import itertools
import json
import resource
import tracemalloc

import pytest

from streamhmm import load
from streamhmm.readers import InputError, Reader, ReadOptions
from streamhmm.readers.source import BLOCK_BYTES, ENDLESS_LINE, MAX_LINE
from tests.support.cli import run, spawn
from tests.support.forms import piped

DICE = load("casino").emission


@pytest.mark.parametrize("start", [b"", b"6\n", b"a,roll\n1,6\n", b'{"obs": "', b"# "])
def test_a_line_that_never_ends_is_refused_after_bounded_reading(start):
    pieces = itertools.chain([start] * bool(start), itertools.repeat(b"6" * BLOCK_BYTES))
    options = ReadOptions(("roll",) if b"roll" in start else ())
    with piped(itertools.islice(pieces, 2 * ENDLESS_LINE // BLOCK_BYTES)):
        reader = Reader([], options, DICE)
        with pytest.raises(InputError, match="longer than 1,048,576 characters"):
            list(reader)


def test_a_pipe_goes_on_after_a_line_that_is_too_long():
    outcome = run("decode", "casino", stdin="1\n" + "6" * (MAX_LINE + 1) + "\n2\n", status=1)
    assert [record["obs"] for record in outcome.records("posterior")] == [1, 2]
    (error,) = outcome.records("error")
    assert error["line"] == 2
    assert "--chars" in error["reason"]
    assert len(error["input"]) < 300


@pytest.mark.parametrize(
    ("text", "flags"),
    [
        ("16" * MAX_LINE, ["--chars"]),
        (">x\n" + "16" * MAX_LINE, []),
        ("1 6 " * MAX_LINE, []),
        ("1,6," * MAX_LINE, []),
        (json.dumps([1, 6] * MAX_LINE), []),
    ],
    ids=["characters", "FASTA", "spaces", "commas", "JSON"],
)
def test_a_line_of_observations_may_have_any_length(text, flags):
    (score,) = run("score", "casino", "--no-alerts", *flags, stdin=text).records()
    assert score["observations"] == 2 * MAX_LINE
    assert score["log_likelihood"] == pytest.approx(load("casino").score([1, 6] * MAX_LINE))


@pytest.mark.parametrize(
    "text", ["[" * 500_000, "[" * 50_000 + "]" * 50_000, '{"a":' * 100_000, "[" * 40 + "]" * 40]
)
@pytest.mark.parametrize("command", ["decode", "score"])
def test_deep_nesting_is_refused(command, text):
    outcome = run(command, "casino", stdin=text, status=1)
    assert "deep" in outcome.stdout + outcome.stderr


@pytest.mark.parametrize(
    ("arguments", "words"),
    [(["/dev/zero"], b"longer than"), (["--lag", 10**12], b"lag"), (["--lag", 10**40], b"lag")],
)
def test_refusals_fit_in_two_gigabytes(arguments, words):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))

    process = spawn("decode", "casino", *arguments, preexec_fn=cap)
    _, errors = process.communicate(b"6\n")
    assert process.returncode == 2
    assert words in errors
    assert b"Traceback" not in errors


@pytest.mark.parametrize("command", [["score"], ["decode", "--only", "alert"]], ids=lambda c: c[0])
@pytest.mark.parametrize(
    ("head", "piece", "tail"),
    [
        ("", "3\n", ""),
        ("stream,obs\n", "a,3\nb,4\n", ""),
        ("[", "3, ", "4]"),
        ("", '{"obs":3}\n', ""),
    ],
    ids=["lines", "CSV", "array", "JSON Lines"],
)
def test_ten_times_the_input_takes_the_same_memory(command, head, piece, tail, tmp_path):
    def peak(size):
        (tmp_path / "log").write_text(head + piece * (size // len(piece)) + tail)
        tracemalloc.start()
        try:
            run(command[0], "casino", tmp_path / "log", *command[1:])
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(100)
    assert peak(30 * BLOCK_BYTES) < 1.3 * peak(3 * BLOCK_BYTES)
