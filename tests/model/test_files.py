"""Model files: what people write, what goes wrong in them, and saving."""

import json
import random
import resource
import signal
import tomllib

import numpy as np
import pytest
from numpy.testing import assert_allclose

from streamhmm import HMM, Categorical, MarkovChain, ModelError, load
from streamhmm.model import Edges, model_path
from streamhmm.model.files.text import MAX_FILE_BYTES
from tests.support.models import FAMILIES, random_model

pytestmark = pytest.mark.filterwarnings("error")

CASINO = model_path("casino").read_text()


@pytest.fixture
def loaded(tmp_path):
    def load_text(content, name="model.toml"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return load(tmp_path / name)

    return load_text


def test_the_bundled_models_are_the_textbook_ones():
    casino, ending, plays = map(load, ("casino", "casino-with-end", "play-calling"))
    assert casino.transitions.tolist() == [[0.95, 0.05], [0.1, 0.9]]
    assert casino.emission.table.tolist() == [[1 / 6] * 6, [0.1] * 5 + [0.5]]
    assert (casino.alert.baseline, casino.alert.false_alarm_every) == ("fair", 100_000)
    assert np.exp(ending.score([1, 2, 6, 6, 6, 5])) == pytest.approx(6.946106712e-7, rel=1e-9)
    assert plays.emission.symbols == ("run", "short", "long")
    assert plays.emission.table.tolist() == [[0.1, 0.1, 0.8], [0.8, 0.15, 0.05]]


@pytest.mark.parametrize("syntax", ["toml", "json"])
def test_a_file_saved_on_windows_is_the_same_model(loaded, syntax):
    text = CASINO if syntax == "toml" else json.dumps(tomllib.loads(CASINO), indent=2)
    model = loaded("\ufeff" + text.replace("\n", "\r\n"), f"MODEL.{syntax.upper()}")
    assert model.fingerprint == load("casino").fingerprint


def test_short_forms_are_filled_in(loaded):
    model = loaded("""
        emission = "gaussian-mixture"
        features = ["x", "y"]
        [states.b]
        start = 1
        to = { a = "1/1" }
        emit = [{ weight = 1, mean = [0, 1], variance = 2 }]
        [states.a]
        end = 1
        emit = [
          { weight = "1/4", mean = [2, 3], variance = [4, 5] },
          { weight = 0.75, mean = [6, 7], covariance = [[2, 1], [1, 2]] },
        ]
    """)
    assert (model.states, model.start.tolist(), model.end.tolist()) == (("b", "a"), [1, 0], [0, 1])
    assert model.emission.weights.tolist() == [[1, 0], [0.25, 0.75]]
    assert_allclose(model.emission.covariances[:, 0], [np.diag([2, 2]), np.diag([4, 5])])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("loaded = 0.9 ", "loaded = 1 ", "state 'loaded': the transitions sum to 1.1; make them"),
        ("fair = 0.1,", "fair = -0.1,", "state 'loaded': in the transitions, -0.1 is not a prob"),
        ("0.1, 0.5]", "0.1, 0.6]", "state 'loaded': the emission probabilities sum to 1.1"),
        ("0.1, 0.5]", "0.6]", "states.loaded.emit: found 5 numbers; give 6, one for each symbol"),
        ("0.1, 0.5]", '0.1, "1/0"]', "states.loaded.emit, item 6: expected a number such as"),
        ("0.1, 0.5]", "0.1, true]", "states.loaded.emit, item 6: expected a number such as"),
        (
            "[0.1, 0.1, 0.1, 0.1, 0.1, 0.5]",
            "{ 7 = 1 }",
            "states.loaded.emit: '7' is not in symbols",
        ),
        ("[0.1, 0.1, 0.1, 0.1, 0.1, 0.5]", '{ 6 = 0.5, "6.0" = 0.5 }', "are one symbol; remove"),
        ("loaded = 0.05", "laoded = 0.05", "states.fair.to: 'laoded' is not known here; did you"),
        ("start = 0.5", "strat = 0.5", "states.fair: 'strat' is not known here; did you mean 'st"),
        ("start = 0.5", "start = 0.7", "the start probabilities sum to 1.2"),
        ("to = { fair = 0.95, loaded = 0.05 }", "", "states.fair: `to` is missing; add it"),
        ("symbols =", "Symbols =", "'Symbols' is not known here; did you mean 'symbols'?"),
        ("5, 6]", "5, 5.0]", "symbols holds '5' twice"),
        ("format = 1", "trials = 1", "a categorical model has no `trials`; remove it"),
        ("format = 1", 'unknown = "?"', "the unknown symbol '?' is not in symbols"),
        ("format = 1", "format = 3\nnovelty = 1", "reads up to format 2; upgrade streamhmm"),
        ('baseline = "fair"', 'baseline = "Fair"', "is not a state; did you mean 'fair'?"),
        ("100_000", "0", "alert: false_alarm_every is 0"),
        ('"1/6"]', "1/6]", "line 10"),
    ],
)
def test_a_mistake_names_the_file_the_place_and_the_remedy(loaded, old, new, message):
    with pytest.raises(ModelError, match=r"model\.toml: ") as error:
        loaded(CASINO.replace(old, new, 1))
    assert message in str(error.value)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("m.toml", CASINO.encode("utf-16"), "save the file as UTF-8"),
        ("m.toml", "", "`emission` is missing"),
        ("m.toml", "a = " + "[" * 10**5, "not valid TOML"),
        ("m.toml", "a." * 10**5 + "b = 1", "not valid TOML"),
        ("m.json", "[" * 10**5, "nested"),
        ("m.json", "[]", "JSON object"),
        ("m.json", '{"format": 1,\n}', "line 2"),
        ("m.json", '{"states": {"a": 1, "a": 2}}', "'a' appears twice"),
        ("m.json", '{"format": ' + "9" * 10**5 + "}", "not valid JSON"),
        ("m.yaml", CASINO, r"end in \.toml or \.json"),
    ],
    ids=lambda value: repr(value[:20]),
)
def test_a_file_that_is_no_model_is_refused(loaded, name, content, message):
    with pytest.raises(ModelError, match=message):
        loaded(content, name)


def test_what_cannot_be_read_is_refused(tmp_path):
    (tmp_path / "folder.toml").mkdir()
    with (tmp_path / "huge.json").open("wb") as file:
        file.truncate(MAX_FILE_BYTES + 1)
    cases = {"casnio": "casino, ", "folder.toml": "cannot read", "huge.json": "limit of 256 MiB"}
    for name, message in cases.items():
        with pytest.raises(ModelError, match=message):
            load(tmp_path / name)


def test_a_small_file_cannot_ask_for_a_huge_table(loaded):
    states = {str(number): {"emit": {"0": 1}} for number in range(10_000)}
    document = {"emission": "categorical", "symbols": list(range(10_000)), "states": states}
    with pytest.raises(ModelError, match="the limit is 50,000,000"):
        loaded(json.dumps(document), "model.json")


def test_a_saved_file_reads_like_a_written_one(tmp_path):
    load("casino").save(tmp_path / "saved.toml")
    expected = CASINO.replace('"1/6"', repr(1 / 6)).replace("100_000", "100000")
    assert (tmp_path / "saved.toml").read_text() == expected[expected.index("format") :]


def test_a_failed_save_leaves_the_old_file(tmp_path):
    (path := tmp_path / "model.toml").write_text("precious")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    model = load("casino")
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        with pytest.raises(ModelError, match="cannot save"):
            model.save(path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [
        ("model.toml", "precious")
    ]


def test_saving_keeps_a_link_and_the_files_permissions(tmp_path):
    (target := tmp_path / "v1.toml").touch(0o600)
    (link := tmp_path / "current.toml").symlink_to(target)
    load("casino").save(link)
    assert link.is_symlink()
    assert (target.stat().st_mode & 0o777, load(target).states) == (0o600, ("fair", "loaded"))


@pytest.mark.parametrize("name", ["large.toml", "large.json"])
def test_a_large_sparse_model_never_becomes_dense(tmp_path, name):
    n = 10_000
    sources = np.repeat(np.arange(n), 2)
    edges = Edges(sources, (sources + np.tile([0, 1], n)) % n, np.tile([1, 5e-324], n))
    model = HMM(np.full(n, 1 / n), edges, Categorical(np.full((n, 2), 0.5)))
    model.save(tmp_path / name)
    copy = load(tmp_path / name)
    assert copy.fingerprint == model.fingerprint
    assert "transitions" not in vars(model) | vars(copy)


ODD_VALUES = [None, True, -1, 0, 1, 1e308, 5e-324, 10**400, float("nan"), float("inf"), "", "1/0"]
ODD_VALUES += ["a", "\ud800", "1e999", [], {}, [[]], [1, "x"], {"0": 1}, {"\ud800": {}}, [{}]]


def damaged_value(value, rng):
    if not isinstance(value, dict | list) or not value or rng.random() < 0.1:
        return rng.choice(ODD_VALUES)
    copy = value.copy()
    key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if rng.random() < 0.15:
        del copy[key]
    elif isinstance(value, dict) and rng.random() < 0.15:
        copy[rng.choice(["end", "unknown", "features", "alert", "model"])] = rng.choice(ODD_VALUES)
    else:
        copy[key] = damaged_value(value[key], rng)
    return copy


def damaged_bytes(data, rng):
    first = rng.randrange(len(data))
    filler = rng.choice(
        [b"", rng.randbytes(2), b"2020-01-01", data[rng.randrange(len(data)) :][:30]]
    )
    return data[:first] + filler + data[first + rng.randrange(8) :]


@pytest.mark.parametrize("family", [*FAMILIES, "chain"])
def test_any_damage_gives_a_clear_error_or_a_working_model(family, loaded, tmp_path):
    model = MarkovChain.fit(["abca", "bb"]) if family == "chain" else random_model(family, 2)
    rng, saved = random.Random(0), {}
    for name in ("model.toml", "model.json"):
        model.save(tmp_path / name)
        saved[name] = (tmp_path / name).read_bytes()
    document, refusals = json.loads(saved["model.json"]), []
    attempts = [(json.dumps(damaged_value(document, rng)), "model.json") for _ in range(400)]
    attempts += [(damaged_bytes(saved[name], rng), name) for name in list(saved) * 100]
    for content, name in attempts:
        try:
            survivor = loaded(content, name)
        except ModelError as error:
            refusals.append(str(error))
            continue
        xs = survivor.sample(3, 0)
        assert not np.isnan(survivor.score(xs if family == "chain" else xs[0]))
        survivor.save(tmp_path / "again.toml")
    assert len(refusals) > 300
    assert all(message.isprintable() and len(message) < 600 for message in refusals)
