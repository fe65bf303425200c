"""A snapshot of each released format, which every later release must open."""

import base64
import zlib

import pytest

from streamhmm import Decoder, load

# The casino at lag 2 with confidence, after the rolls 1, 6, 6, missing, 6.
FORMAT_1 = """
eNoL9vANZmRgYHBp7HhntSn23BKWpHu3T/ZkMjGAACMjKwMEMENpJijNyIAK7PL2+cybd80ewvsApSUOhCRnf3o8cYX9FcbC
c4k9l2Hy+6HaDjAQAIVbnvDmh8o4XGssdptSdsleatHk6mq/jfbZP8JWq5putm/sP9gVrHvBXuGXqo1v6wZ7hdNF7/wSt1FN
nEG7Xexm3yt7oyIniYc8O+2vp0VdPKc/1R7mPtNFW8wrnig6PLugdPtn3Uf7ORFBM5ivf7DPvP7g6o6jX+zPngGBN/Y/7lW/
3/v9nX3RnmO71FZ+o5o4xBXcDpd1xb6e5PtpX3rRVTy25KE9aih+sMceujBxAQdUGgaoJf7BnpB9z7c0+km/2GL/OnCHXOvr
ifYMdAJR/Ye+asSct39QJbLO/eEqDPvPQMMd4r4rUPmNcPXo7obJU0uckPtg+fJqcncqc5rQgaN8Egx29qB8xciAG6PHi8iB
HqfwGZcu7bUvKHNenOR3FUc+RY9HQoD4ciAUDOD22nMzr616NfnjfjTz9mM3X+SA0zRdTs3erfbND3nZz8Zfp9j8h1PSvwMA
FUVzOQ==
"""


def test_format_1_goes_on_as_an_uninterrupted_decoder_would():
    casino, later = load("casino"), [6] * 20
    restored = Decoder.restore(casino, zlib.decompress(base64.b64decode(FORMAT_1)))
    unbroken = Decoder(casino, 2, confidence=True)
    unbroken.update_many([1, 6, 6, None, 6])
    found, expected = restored.update_many(later), unbroken.update_many(later)
    assert found.log_likelihoods == pytest.approx(expected.log_likelihoods)
    for field in ("t", "state_index", "confidence"):
        assert found.decisions[field] == pytest.approx(expected.decisions[field])
    [alert], [expected_alert] = found.alerts, expected.alerts
    assert (alert.t, alert.reason) == (expected_alert.t, expected_alert.reason)
