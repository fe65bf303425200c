import hashlib

import msgspec
import pytest

from streamhmm import load
from streamhmm.base.errors import SnapshotError
from streamhmm.engine.events import Change
from streamhmm.flink.shard_settings import ShardSettings, digest, read_settings

pack = msgspec.msgpack.encode


def settings(model="casino", **options):
    return Change(0.0, load(model).to_bytes(), options)


def test_the_digest_follows_the_meaning():
    assert digest(settings(lag=5)) == digest(settings(early=False, lag=5))
    assert (
        len({digest(settings()), digest(settings(lag=5)), digest(settings("casino-with-end"))}) == 3
    )


def test_format_1_keeps_a_recordings_change_and_notices_another_job():
    job, changed = settings(lag=5), settings(lag=2)
    old_digest = hashlib.sha256(pack(job)).digest()
    assert read_settings(pack([old_digest, job]), b"this job").job == digest(job)
    resumed = read_settings(pack([old_digest, changed]), b"this job")
    assert (resumed.job, resumed.current) == (b"this job", changed)


def test_format_2_comes_back_and_a_newer_one_is_refused():
    kept = ShardSettings(b"job", settings())
    assert read_settings(pack(kept), b"") == kept
    with pytest.raises(SnapshotError, match="upgrade streamhmm"):
        read_settings(pack({"format": 3}), b"")
