"""An exact, fast, streaming hidden-Markov-model decoder."""

from typing import TYPE_CHECKING

from streamhmm.base.lazy import export_lazily

if TYPE_CHECKING:
    from streamhmm.base.errors import *  # noqa: F403
    from streamhmm.cli.main import main as main
    from streamhmm.decoding import *  # noqa: F403
    from streamhmm.learning import *  # noqa: F403
    from streamhmm.learning.calibration import calibrate as calibrate
    from streamhmm.learning.diagnosis import *  # noqa: F403
    from streamhmm.learning.plots import *  # noqa: F403
    from streamhmm.model import *  # noqa: F403

_EXPORTS = {
    "base.errors": "ModelError ObservationError SnapshotError StreamHMMError",
    "model": "HMM AlertRule Categorical ChainCounter Edges Gaussian GaussianMixture MarkovChain "
    "Autoregressive Bernoulli Composite Gamma LogNormal NegativeBinomial StudentT VonMises "
    "StayRule "
    "Domain InputTransitions Multinomial Poisson Scores UnivariateEmission load register_family",
    "cli.main": "main",
    "decoding": "Alert Decision Decoder DecoderPool Update Updates",
    "learning": "FitResult OnlineEM evaluate fit fit_labelled",
    "learning.calibration": "calibrate",
    "learning.diagnosis": "diagnose",
    "learning.plots": "plot_residuals plot_states",
}
export_lazily(__name__, _EXPORTS)
