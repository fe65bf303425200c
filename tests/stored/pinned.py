"""Reading the stored files, going on from them, and comparing with what their release gave."""

import base64
import functools
import json
import lzma
import math
from pathlib import Path

from streamhmm import load
from tests.support.cli import run
from tests.support.daemon import ask, distinct, heard, send

FORMAT_1 = Path(__file__).parent / "format_1"
ADDED_FIELDS = {"kind", "id", "since_time", "until", "until_time", "summary", "peak_evidence"}


@functools.cache
def cases(name):
    """The contents of `name`.json.xz, in which {"base64": ...} stands for bytes."""

    def revive(found):
        return base64.b64decode(found["base64"]) if list(found) == ["base64"] else found

    text = lzma.decompress((FORMAT_1 / f"{name}.json.xz").read_bytes())
    return json.loads(text, object_hook=revive)


def model_file(name):
    return FORMAT_1 / "models" / f"{name}.json"


@functools.cache
def model(name):
    return load(model_file(name))


def assert_same(found, expected, place="the result"):
    """Exactly, but for floats, whose last bit differs by processor, and fields added since."""
    if isinstance(expected, dict):
        assert sorted(found.keys() - (ADDED_FIELDS - expected.keys())) == sorted(expected), place
        for key in expected:
            assert_same(found[key], expected[key], f"{place}.{key}")
    elif isinstance(expected, list):
        assert len(found) == len(expected), f"{place}: {found} is not {expected}"
        for index, pair in enumerate(zip(found, expected, strict=True)):
            assert_same(*pair, f"{place}[{index}]")
    elif isinstance(expected, float):
        close = math.isclose(found, expected, rel_tol=1e-12, abs_tol=1e-15)
        assert close, f"{place}: {found!r} is not {expected!r}"
    else:
        assert found == expected, f"{place}: {found!r} is not {expected!r}"


def fields(item, names):
    return [getattr(item, name) for name in names.split()]


def judge(loaded, observations):
    """What an HMM makes of a whole sequence."""
    path, log_probability = loaded.viterbi(observations)
    return {
        "states": list(loaded.states),
        "score": loaded.score(observations),
        "filtered": loaded.filter(observations).tolist(),
        "path": path.tolist(),
        "log_probability": log_probability,
    }


def continue_decoder(decoder, observations):
    """Everything that a decoder says from here to the end of its sequence."""
    decision, alert = "t state certain revises confidence", "type t since evidence reason"
    found = {"count": decoder.count, "decisions": [], "alerts": [], "log_likelihoods": []}
    found["log_posterior"] = decoder.log_posterior.tolist() if decoder.count else None
    for observation in observations:
        update = decoder.update(observation)
        found.setdefault("first_posterior", update.posterior.tolist())
        found["log_likelihoods"].append(update.log_likelihood)
        found["decisions"] += [[update.t, *fields(each, decision)] for each in update.decisions]
        found["alerts"] += [fields(each, alert) for each in update.alerts]
    found["last_log_posterior"] = decoder.log_posterior.tolist()
    closing = decoder.closing_alert()
    found["closing_alert"] = closing and fields(closing, alert)
    found["flushed"] = [fields(each, decision) for each in decoder.flush()]
    return found


def continue_pool(pool, keys, observations):
    updates = pool.update_many(keys, observations)
    columns = ("position", "t", "state_index", "certain", "revises", "confidence")
    return {
        "t": updates.t.tolist(),
        "posteriors": updates.posteriors.tolist(),
        "decisions": {name: updates.decisions[name].tolist() for name in columns},
        "alerts": [fields(each, "type t since evidence reason") for each in updates.alerts],
    }


def continue_engine(engine, stream, payloads):
    outputs = [
        *engine.feed_payloads([each.encode() for each in payloads], [stream] * len(payloads))
    ]
    outputs += engine.flush()
    return [json.loads(line) for each in outputs for line in each.jsonl().splitlines()]


def unpack_store(folder):
    """Lays out the killed daemon's files: its store in `state`, and its recording beside it."""
    for name, data in cases("store")["files"].items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(data)


def continue_daemon(serve, broker, folder, messages, *arguments):
    """Starts a daemon on `folder`/state, sends the messages, flushes and stops it."""
    client = broker.client("streamhmm/out/#", "streamhmm/response/#")
    arguments = "--lag", "5", "--http", "0", *arguments
    daemon = serve(broker, *arguments, folder=folder, model=model_file("casino"))
    ask(client, "flush", stream="nobody")  # Answered after whatever the journal held.
    alerts = json.loads(daemon.get("api/alerts?open=true")[1])["items"]
    found = {
        "open_alerts": {
            alert["stream"]: [alert[key] for key in ("epoch", "t", "since", "reason")]
            for alert in alerts
        },
        "published_again": distinct(heard(client)),
        "replies": [each for each in client.records("streamhmm/response/#") if each["ok"]],
    }
    client.messages.clear()
    send(client, messages)
    assert ask(client, "flush", all=True) == {"ok": True}
    found["records"] = distinct(heard(client))
    daemon.stop()
    return found


def replayed(*files):
    """The records in order, without the places in the files that errors name."""
    return [
        {key: value for key, value in record.items() if key not in ("file", "line")}
        for record in run("replay", "recorded", *files, status=None).records()
    ]


def listed(state):
    return run("state", "list", "--state", state).records()
