"""Opens a model by its path or its bundled name."""

import os
from pathlib import Path
from typing import Any

from streamhmm.base.errors import ModelError
from streamhmm.model.files.hmm_format import hmm_arguments
from streamhmm.model.files.text import read_document
from streamhmm.model.hmm import HMM

BUNDLED = {path.stem: path for path in sorted(Path(__file__).with_name("bundled").glob("*.toml"))}


def model_path(source: str | os.PathLike[str]) -> Path:
    """The file behind a path or a bundled name."""
    return BUNDLED.get(os.fspath(source), Path(source))


def load(source: str | os.PathLike[str]) -> Any:
    """The `HMM` or `MarkovChain` in a TOML or JSON file, or a bundled one such as "casino".

    A fault in the file raises `ModelError`, which names the place. A file is only ever data: a
    family of your own that it names must have been registered already.
    """
    path = model_path(source)
    try:
        if not os.path.exists(path):
            raise ModelError(f"no such file, and not a bundled model ({', '.join(BUNDLED)})")
        document = read_document(path)
        if "model" in document:
            # Loaded only now, since decoding never needs chains.
            from streamhmm.model.chains.chain import MarkovChain
            from streamhmm.model.chains.format import chain_arguments

            return MarkovChain(*chain_arguments(document))
        return HMM(**hmm_arguments(document))
    except ModelError as error:
        raise ModelError(f"{source}: {error}") from None


def load_hmm(source: str | os.PathLike[str]) -> HMM:
    """Like `load`, for a job that needs hidden states."""
    model = load(source)
    if not isinstance(model, HMM):
        raise ModelError(
            f"{source}: a Markov chain has no hidden states to decode; "
            "use it with score, check or simulate"
        )
    return model
