"""What `score`, `train`, `evaluate` and `check` do, callable from Python.

A job takes typed options and returns its result. It never prints or exits: what it has to say on
the way goes to a `Listener`, and a wrong call raises `StreamHMMError`.
"""

from typing import TYPE_CHECKING

from streamhmm.base.lazy import export_lazily

if TYPE_CHECKING:
    from streamhmm.jobs.calibrating import *  # noqa: F403
    from streamhmm.jobs.checking import *  # noqa: F403
    from streamhmm.jobs.diagnosing import *  # noqa: F403
    from streamhmm.jobs.evaluating import *  # noqa: F403
    from streamhmm.jobs.inputs import *  # noqa: F403
    from streamhmm.jobs.listener import *  # noqa: F403
    from streamhmm.jobs.observations import *  # noqa: F403
    from streamhmm.jobs.overrides import *  # noqa: F403
    from streamhmm.jobs.scoring import *  # noqa: F403
    from streamhmm.jobs.training import *  # noqa: F403
    from streamhmm.jobs.training_options import *  # noqa: F403

export_lazily(
    __name__,
    {
        "overrides": "Overrides",
        "calibrating": "calibrate_models",
        "checking": "SETTLED_AGREEMENT check describe outline",
        "diagnosing": "diagnose_models",
        "evaluating": "evaluate_logs evaluate_models lag_within",
        "inputs": "read_inputs",
        "listener": "Listener",
        "observations": "Logs",
        "scoring": "Scoring score",
        "training": "Training train train_per_stream",
        "training_options": "TrainingOptions",
    },
)
