"""The ways that a symbol may be spelt."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from streamhmm import HMM, Categorical, ModelError, ObservationError, load
from streamhmm.model import Alphabet, Unexplained

pytestmark = pytest.mark.filterwarnings("error")

DIE = Alphabet(range(1, 7))
WORDS = ["NA", "null", "1", "1.0", "The", "the", "nan", " ", "true", "caf\u00e9"]


def read(alphabet, values):
    return alphabet.present(alphabet.encode(values))


def test_a_number_is_one_symbol_however_it_is_written():
    spellings = [6, "6", " 6 ", 6.0, "6.0", "+6", "06", "6e0", np.int8(6), np.float32(6), ["6"]]
    assert read(DIE, spellings) == [6] * len(spellings)
    assert read(Alphabet(["6"]), spellings) == ["6"] * len(spellings)
    assert read(Alphabet([0.5, -1]), ["0.50", -1.0, ".5"]) == [0.5, -1, 0.5]


def test_case_matters_only_if_the_alphabet_holds_both():
    assert read(Alphabet("ACGT"), "acGT") == list("ACGT")
    assert read(Alphabet("aAb"), "aAB") == list("aAb")


def test_a_declared_word_beats_every_other_reading():
    alphabet = Alphabet(WORDS)
    assert read(alphabet, WORDS) == WORDS
    others = [1, True, "cafe\u0301", None, "", np.nan]
    assert read(alphabet, others) == ["1", "true", "caf\u00e9", None, None, None]
    assert list(alphabet.encode_leniently(["THE", "1.00"])[1]) == [0, 1]


@pytest.mark.parametrize("name", ["words.toml", "words.json"])
def test_awkward_words_and_the_unknown_symbol_survive_a_file(name, tmp_path):
    symbols = [*WORDS, 'q"\\\n\x7f\x00', 7, 0.5, False, "<unk>"]
    emission = Categorical(np.eye(len(symbols)), symbols, unknown="<unk>")
    names = [f"{symbol}." for symbol in symbols]
    HMM(np.eye(len(symbols))[0], np.eye(len(symbols)), emission, names).save(tmp_path / name)
    model = load(tmp_path / name)
    assert (model.emission.symbols, model.states) == (tuple(symbols), tuple(names))
    assert (model.emission.table == emission.table).all()
    assert read(model.emission, ["zebra", 99, None, "the"]) == ["<unk>", "<unk>", None, "the"]
    assert list(model.emission.encode_leniently([{}])[1]) == [0]


@pytest.mark.parametrize("padding", [0, 1000, 70_000])
def test_true_is_not_a_roll_of_one(padding):
    assert list(DIE.encode_leniently([1] * padding + [None, True, 1])[1]) == [padding + 1]
    assert list(DIE.encode_leniently(["1"] * padding + [np.True_])[1]) == [padding]


def test_booleans_serve_an_alphabet_of_zero_and_one():
    assert read(Alphabet([0, 1]), np.array([True, False])) == [1, 0]
    assert read(Alphabet([True, False]), [False, "TRUE"]) == [False, True]


@pytest.mark.parametrize("bad", [2, -1, 256, 2**32, 2**63 - 1, -(2**63), 2**64 - 1, 0.5, 1e300])
def test_a_number_outside_the_alphabet_is_rejected(bad):
    alphabet = Alphabet([0, 1])
    for column in ([1] * 300 + [bad], np.array([1] * 300 + [bad], np.min_scalar_type(bad))):
        codes, reasons = alphabet.encode_leniently(column)
        assert codes.tolist() == [1] * 300 + [2]
        assert isinstance(reasons.pop(300), Unexplained)
        assert not reasons


def test_integers_far_apart_or_huge_stay_exact():
    symbols = [-5, 10**9, 2**62, 2**62 + 1]
    assert read(Alphabet(symbols), np.array(symbols)) == symbols
    assert read(Alphabet(symbols), list(map(str, symbols))) == symbols


def test_a_long_array_of_text_is_read_like_a_list():
    alphabet = Alphabet([*WORDS, "longer than the rest", "th", *map(str, range(2, 3000))])
    texts = [*WORDS, "", "t", "longer", "THE", " 7", "N/A", *map(str, range(3010))]
    for array in (np.array(texts), np.array(texts, ">U9"), np.array(texts * 2)[::2]):
        found, expected = map(alphabet.encode_leniently, (array, array.tolist()))
        assert (found[0].tolist(), found[1]) == (expected[0].tolist(), expected[1])
    assert list(Alphabet([-1, 0]).encode_leniently(np.array([2**64 - 1], np.uint64))[1]) == [0]


def test_columns_with_holes_are_missing_there():
    holed = [6, None, 1]
    columns = [pd.Series(holed, dtype=kind) for kind in ("Int64", "float", "category", "object")]
    columns += [pl.Series(holed), pd.Series(["6", None, "1"], dtype="string")]
    for column in (*columns, np.ma.array([6, 99, 1], mask=[0, 1, 0])):
        assert read(DIE, column) == holed


def test_a_rejection_lists_the_symbols_and_spots_run_together_characters():
    with pytest.raises(ObservationError) as error:
        DIE.encode([1, "9"])
    assert error.value.reason == "9 is not one of the model's symbols (1, 2, 3, 4, 5, 6)"
    _, reasons = DIE.encode_leniently(
        ["1534662666", 1534662666366664666656464646662, "1539", "6" * 10**6]
    )
    assert ["--chars" in reason for reason in reasons.values()] == [True, True, False, True]
    assert len(reasons[3]) < 200


def test_the_quick_table_agrees_with_the_full_rules():
    for alphabet in (DIE, Alphabet(WORDS), Alphabet("aAb"), Alphabet([True, 1, 2.5])):
        assert all(alphabet.code_or_reason(key) == code for key, code in alphabet.codes.items())


def test_an_alphabet_is_learnt_from_values():
    assert Alphabet.from_values(["10", 9, " 9.0", "NA", None]).symbols == (9, 10)
    words = ["the", "The", "1", "1.0", "null", "the "]
    assert Alphabet.from_values(words, "?").symbols == ("1", "1.0", "The", "the", "?")
    assert Alphabet.from_values(["null", " ", "1"], verbatim=True).symbols == (" ", "1", "null")


@pytest.mark.parametrize("symbols", [[], [6, "6"], [6, 6.0], [""], [None], [np.nan], [[1]], 6])
def test_a_wrong_alphabet_is_refused(symbols):
    with pytest.raises(ModelError, match="symbols"):
        Alphabet(symbols)
