"""The alert's rivals and weights at format 1, under which stored evidence alerts as it did then."""

from streamhmm.decoding import alerts
from streamhmm.emissions import symbol_rivals
from streamhmm.engine.stepper import Stepper

_close = Stepper.close


def use_released_rivals(assign):
    assign(alerts, "_ORDER_SHARE", 0.0)
    assign(alerts, "_MOST_FROM_A_READING", 1e100)
    assign(alerts, "_HANDOVER", 1.0)
    assign(symbol_rivals, "_FACTORS", {5 / 3: 0.7, 1.2: 0.15, 0.5: 0.15})
    assign(symbol_rivals, "_MOST_ALONE", 16)
    # Evidence ended with its epoch.
    assign(Stepper, "close", lambda self, names, ended, final: _close(self, names, ended, True))
