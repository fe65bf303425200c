"""Every form of input gives what the clean file gives."""

import numpy as np
import pytest

from streamhmm import load
from streamhmm.engine import Engine, Options
from streamhmm.readers import Reader
from tests.support.cli import run
from tests.support.forms import FORMS, MODELS, piped

every_form = pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    for name, model in MODELS.items():
        model.save(folder / f"{name}.toml")
    return {name: folder / f"{name}.toml" for name in MODELS}


def saved(form, folder):
    (folder / form.name).write_bytes(form.data)
    (folder / "clean.jsonl").write_text(form.clean())
    return folder / form.name, folder / "clean.jsonl"


@every_form
@pytest.mark.parametrize("command", ["decode", "score", "replay"])
def test_records_equal_the_clean_files(command, form, models, tmp_path):
    path, clean = saved(form, tmp_path)
    expected = run(command, models[form.model], clean).stdout
    assert expected
    assert run(command, models[form.model], path, *form.flags.split()).stdout == expected


@pytest.mark.parametrize("name", [name for name in FORMS if FORMS[name].train_flags is not None])
def test_train_learns_what_it_learns_from_the_clean_file(name, tmp_path):
    form = FORMS[name]
    path, clean = saved(form, tmp_path)
    family = MODELS[form.model].emission.kind

    def trained(*arguments):
        options = "--states", 2, "--emission", family, "--iterations", 2, "--restarts", 1
        run("train", *arguments, *options, "-o", tmp_path / "model.json")
        return load(tmp_path / "model.json")

    expected, model = trained(clean), trained(path, *f"{form.flags} {form.train_flags}".split())
    assert np.array_equal(model.transitions, expected.transitions)
    assert np.array_equal(model.filter(form.values), expected.filter(form.values))


@every_form
@pytest.mark.parametrize("cut", ["lines", "bytes"])
def test_a_pipe_gives_the_same_however_it_is_cut(form, cut, models, tmp_path):
    pieces = form.data.splitlines(keepends=True)
    if cut == "bytes":
        pieces = [form.data[start : start + 3] for start in range(0, len(form.data), 3)]
    engine = Engine(MODELS[form.model], Options(missing=form.options().missing))
    with piped(pieces):
        batches = list(Reader([], form.options(), engine.model.emission))
    steps = [*map(engine.feed, batches), engine.flush()]
    text = b"".join(records.jsonl() for step in steps for records in step).decode()
    assert text == run("decode", models[form.model], saved(form, tmp_path)[1]).stdout


@pytest.mark.parametrize("suffix", ["toml", "json"])
def test_a_model_file_saved_on_windows_decodes_alike(suffix, tmp_path):
    path = tmp_path / f"model.{suffix}"
    MODELS["dice"].save(path)
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert run("decode", path, stdin="6 1").stdout == run("decode", "casino", stdin="6 1").stdout
