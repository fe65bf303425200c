"""Passwords, access rules, TLS, client certificates and WebSockets, on a real Mosquitto."""

import contextlib
import subprocess
from pathlib import Path

import pytest

from streamhmm.daemon.mqtt import Connection
from streamhmm.daemon.mqtt.publisher import FeedMessage, Publisher
from tests.support.broker import Broker, free_port, program
from tests.support.daemon import finish, rolls, send, uninterrupted

OUTPUT = ("streamhmm/out/#", "streamhmm/response/#")
PASSWORD = "s3cret pässword"


@pytest.fixture
def guarded(start_broker, tmp_path):
    """Starts a broker on which `admin` may do anything, and `daemon` what the rules say."""

    def start(*rules):
        passwords, acl = tmp_path / "passwords", tmp_path / "acl"
        passwords.touch(0o600)
        for user in ("admin", "daemon"):
            command = [program("mosquitto_passwd"), "-b", passwords, user, PASSWORD]
            subprocess.run(command, check=True)
        acl.write_text("\n".join(["user admin", "topic readwrite #", "user daemon", *rules, ""]))
        broker = start_broker(allow_anonymous="false", password_file=passwords, acl_file=acl)
        return broker, broker.client(*OUTPUT, login=("admin", PASSWORD))

    return start


def test_a_wrong_password_ends_the_daemon_and_none_is_ever_logged(guarded, serve, tmp_path):
    broker, client = guarded("topic readwrite #")
    flags = ["--username", "daemon", "--log-level", "debug"]
    daemon = serve(broker, *flags, env={"STREAMHMM_PASSWORD": "wr0ng"}, wait=False)
    assert "refused the connection: Not authorized" in daemon.wait_for_failure()
    assert "wr0ng" not in daemon.log

    (tmp_path / "password").write_text(f"\ufeff{PASSWORD}\r\n")
    daemon.arguments += ["--password-file", tmp_path / "password"]
    daemon.start()
    send(client, rolls(5))
    assert finish(client) == uninterrupted(rolls(5))
    daemon.stop()
    assert "s3cret" not in daemon.log
    assert b"s3cret" not in (daemon.state / "state.sqlite").read_bytes()


def test_denied_input_and_refused_output_are_loud_and_the_result_is_kept(guarded, serve, tmp_path):
    rules = ["topic read streamhmm/in/#", "topic read streamhmm/request/+"]
    broker, client = guarded(*rules, "topic write streamhmm/status")
    flags = ["--topic", "streamhmm/in/#", "--topic", "denied/+", "--warn-silence", "0.1"]
    env = {"STREAMHMM_USERNAME": "daemon", "STREAMHMM_PASSWORD": PASSWORD}
    daemon = serve(broker, *flags, "--lag", "0", env=env)
    client.publish("denied/table", b"6")
    assert daemon.wait_for_log("no input has come")["filter"] == "denied/+"

    send(client, rolls(5))
    assert "refused to publish streamhmm/out/table-0/" in daemon.wait_for_failure()
    daemon.arguments += ["--username", "admin", "--topic", "unused"]
    daemon.start()
    assert [r for r in finish(client) if r["stream"] == "table-0"] == uninterrupted(rolls(5), lag=0)


def test_a_refused_subscription_ends_the_daemon(start_broker, serve, tmp_path):
    """An ACL file never refuses one, but Mosquitto's dynamic security does."""
    rules = tmp_path / "rules.json"
    rules.write_text(
        '{"defaultACLAccess": {"publishClientSend": true, "subscribe": false},'
        ' "clients": [], "groups": [{"groupname": "all"}], "roles": [], "anonymousGroup": "all"}'
    )
    prefix = Path(program("mosquitto")).resolve().parent.parent
    plugin = next(prefix.glob("lib*/**/mosquitto_dynamic_security.so"))
    broker = start_broker(plugin=plugin, plugin_opt_config_file=rules)
    daemon = serve(broker, wait=False)
    assert "refused the subscription to streamhmm/in/#" in daemon.wait_for_failure()


@pytest.fixture(scope="module")
def secure(tmp_path_factory):
    """A broker with a listener for each scheme. Those with TLS demand a client certificate."""
    folder = tmp_path_factory.mktemp("secure")

    def certify(name, *more):
        key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes"]
        files = ["-keyout", f"{name}.key", "-out", f"{name}.crt", "-subj", f"/CN={name}"]
        command = [program("openssl"), "req", "-x509", *key, *files, *more]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)

    certify("ca", "-addext", "keyUsage=keyCertSign")
    signed = ["-CA", "ca.crt", "-CAkey", "ca.key", "-addext", "basicConstraints=CA:FALSE"]
    certify("broker", *signed, "-addext", "subjectAltName=IP:127.0.0.1")
    certify("client", *signed)
    tls = f"cafile {folder}/ca.crt\ncertfile {folder}/broker.crt\nkeyfile {folder}/broker.key\n"
    tls += "require_certificate true\n"
    websockets = "protocol websockets\nsocket_domain ipv4\n"
    listeners = {"mqtts": tls, "ws": websockets, "wss": websockets + tls}
    ports = {scheme: free_port() for scheme in listeners}
    extra = "".join(f"listener {ports[s]} 127.0.0.1\n{lines}" for s, lines in listeners.items())
    with Broker(folder, extra) as broker:
        broker.urls = {scheme: f"{scheme}://127.0.0.1:{port}" for scheme, port in ports.items()}
        broker.files = {
            "ca_file": folder / "ca.crt",
            "cert_file": folder / "client.crt",
            "key_file": folder / "client.key",
        }
        yield broker


@pytest.mark.parametrize("scheme", ["mqtts", "ws", "wss"])
def test_the_daemon_and_the_feed_work_over(secure, serve, scheme):
    files = {} if scheme == "ws" else secure.files
    flags = [word for key, file in files.items() for word in (f"--{key.replace('_', '-')}", file)]
    client = secure.client(*OUTPUT)
    daemon = serve(secure.urls[scheme], *flags)
    # The list makes packets longer than a TLS record, in both directions.
    messages = [*rolls(300, streams=3), ("long", b"[%s1]" % (b"6,      2," * 2000))]
    feed = [FeedMessage(f"streamhmm/in/{stream}", payload) for stream, payload in messages]
    with contextlib.closing(Publisher(Connection(secure.urls[scheme], **files))) as publisher:
        publisher.feed(feed)
    assert finish(client) == uninterrupted(messages)
    daemon.stop()
    assert not daemon.logged("not connected")


def test_the_brokers_certificate_and_name_are_verified(secure, serve):
    unknown_authority = serve(secure.urls["mqtts"], wait=False)
    other_name = secure.urls["mqtts"].replace("127.0.0.1", "localhost")
    wrong_name = serve(other_name, "--ca-file", secure.files["ca_file"], wait=False)
    no_certificate = serve(secure.urls["mqtts"], "--ca-file", secure.files["ca_file"], wait=False)
    assert "cannot trust the broker's certificate" in unknown_authority.wait_for_failure()
    assert "Hostname mismatch" in wrong_name.wait_for_failure()
    assert "certificate" in no_certificate.wait_for_log("not connected")["reason"]
