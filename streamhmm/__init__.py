"""An exact, fast, streaming hidden-Markov-model decoder."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from streamhmm.base.errors import *  # noqa: F403
    from streamhmm.decoding import *  # noqa: F403
    from streamhmm.learning import *  # noqa: F403
    from streamhmm.model import *  # noqa: F403

# Imported on first use, so that `streamhmm --help` does not wait for Numba.
_EXPORTS = {
    "base.errors": "ModelError ObservationError SnapshotError StreamHMMError",
    "model": "HMM AlertRule Categorical ChainCounter Edges Gaussian GaussianMixture MarkovChain "
    "Multinomial Poisson Scores load",
    "decoding": "Alert Decision Decoder DecoderPool Update Updates",
    "learning": "OnlineEM evaluate fit fit_labelled",
}
_HOMES = {name: home for home, names in _EXPORTS.items() for name in names.split()}
if not TYPE_CHECKING:
    __all__ = sorted(_HOMES)


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'streamhmm' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"streamhmm.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted(_HOMES)
