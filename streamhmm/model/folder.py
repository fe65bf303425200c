"""A folder of models: NAME.toml serves the stream NAME, and default.toml the rest."""

import os
import re
from urllib.parse import quote, unquote

from streamhmm.base.errors import ModelError
from streamhmm.base.names import plain_name
from streamhmm.model.hmm import HMM
from streamhmm.model.loading import load_hmm, model_path

#: The name of the model for streams that have none of their own.
DEFAULT_MODEL = "default"
#: Control characters and non-characters, for which a broker disconnects a client.
UNPRINTABLE = "\x00-\x1f\x7f-\x9f\ud800-\udfff\ufdd0-\ufdef" + "".join(
    chr(plane << 16 | last) for plane in range(17) for last in (0xFFFE, 0xFFFF)
)
_ESCAPED = re.compile(f"[/%+#{UNPRINTABLE}]")


def escape(stream: str) -> str:
    """One level of a topic or a path, for any name. `urllib.parse.unquote` reverses it."""
    return _ESCAPED.sub(lambda found: quote(found[0], safe="", errors="surrogatepass"), stream)


def file_name(stream: str) -> str:
    """Of a stream's model. A leading dot is escaped too, since hidden files are passed over."""
    return re.sub(r"^\.", "%2E", escape(stream)) + ".toml"


def no_model(stream: str) -> str:
    """Why a stream's input is refused."""
    return f"no model serves this stream: the folder has no {file_name(stream)} or default.toml"


def load_models(source: str | os.PathLike[str]) -> dict[str, HMM]:
    """A folder's models by the stream that each serves. A file or bundled name serves them all."""
    folder = model_path(source)
    if not folder.is_dir():
        return {DEFAULT_MODEL: load_hmm(source)}
    models: dict[str, HMM] = {}
    for path in sorted(folder.iterdir()):
        if path.suffix.lower() == ".toml" and not path.name.startswith("."):
            if (stream := plain_name(unquote(path.stem))) in models:
                raise ModelError(f"{path}: another file there serves the stream {stream!r} too")
            models[stream] = load_hmm(path)
    if not models:
        raise ModelError(
            f"{source} holds no models: NAME.toml serves the stream NAME, and default.toml the rest"
        )
    return models
