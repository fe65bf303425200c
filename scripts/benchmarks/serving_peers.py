"""What a user would write in place of `serve`. None of these keeps anything on disk."""

import asyncio
import json
import sys
from collections import Counter, defaultdict

import aiomqtt
import paho.mqtt.client as paho

from benchmarks.numpy_decoder import NumPyDecoder
from streamhmm import load
from streamhmm.daemon.mqtt import Connection
from streamhmm.daemon.mqtt.connection import NO_DELAY

INPUT = "streamhmm/in/+"


async def decode(connection: Connection, pipelined: bool) -> None:
    model = load("casino")
    decoders: dict[str, NumPyDecoder] = defaultdict(lambda: NumPyDecoder(model, 32))
    counts: Counter[str] = Counter()
    tasks: set[asyncio.Task[None]] = set()
    async with aiomqtt.Client(
        connection.host,
        connection.port,
        protocol=aiomqtt.ProtocolVersion(connection.protocol),
        socket_options=[NO_DELAY],
        max_inflight_messages=0,
    ) as client:
        client.pending_calls_threshold = sys.maxsize
        await client.subscribe(INPUT, qos=1)
        print("ready", flush=True)
        async for message in client.messages:
            stream, roll = message.topic.value.rpartition("/")[2], json.loads(message.payload)
            posterior, log_likelihood, state = decoders[stream].update(roll)
            t = counts[stream]
            counts[stream] += 1
            probabilities = dict(zip(model.states, posterior.tolist(), strict=True))
            details = {"obs": roll, "posterior": probabilities, "log_likelihood": log_likelihood}
            records = [("posterior", t, details, 0)]
            if state is not None:
                details = {"state": model.states[state], "state_index": int(state)}
                records.append(("decision", t - 32, details, 1))
            for kind, t, details, qos in records:
                record = {"type": kind, "stream": stream, "epoch": 0, "t": t, **details}
                payload = json.dumps(record, separators=(",", ":"))
                publishing = client.publish(f"streamhmm/out/{stream}/{kind}", payload, qos)
                if pipelined:
                    tasks.add(task := asyncio.create_task(publishing))
                    task.add_done_callback(tasks.discard)
                else:
                    await publishing


def echo(connection: Connection) -> None:
    client = paho.Client(paho.CallbackAPIVersion.VERSION2, protocol=connection.protocol)
    client.on_subscribe = lambda *_: print("ready", flush=True)
    client.on_message = lambda _client, _data, message: client.publish(
        "streamhmm/out/echo/posterior", b'{"type":"posterior","obs":%s}' % message.payload
    )
    client.connect(connection.host, connection.port)
    client.socket().setsockopt(*NO_DELAY)
    client.subscribe(INPUT, qos=1)
    client.loop_forever()


if __name__ == "__main__":
    kind, url, version = sys.argv[1:]
    if kind == "echo":
        echo(Connection(url, version))
    else:
        asyncio.run(decode(Connection(url, version), pipelined=kind == "pipelined"))
