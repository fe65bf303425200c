"""The operator on a real local cluster, through failures and rescaling."""

import json
from dataclasses import dataclass
from pathlib import Path

import pytest
from pyflink.common import Encoder, Row, Types, WatermarkStrategy
from pyflink.datastream.connectors.file_system import (
    BucketAssigner,
    FileSink,
    FileSource,
    OutputFileConfig,
    StreamFormat,
)
from pyflink.java_gateway import get_gateway

from streamhmm import ModelError
from streamhmm.cli.reading import open_reader
from streamhmm.engine import Engine, Options
from streamhmm.engine.configuration import Configuration
from streamhmm.flink import decode, environment
from streamhmm.flink.job import FolderJob
from streamhmm.flink.operator import PARCEL
from tests.support.broker import wait_until
from tests.support.flink import (
    CASINO,
    STREAMS,
    Obstacle,
    by_stream,
    unreliable_messages,
    write_lines,
    written,
)

QUICK_CHECKPOINTS = {
    "execution.checkpointing.interval": "200ms",
    "python.fn-execution.bundle.size": "8",
}


@dataclass
class Staged:
    job: FolderJob
    expected: list
    parcels: int
    folder: Path

    def environment(self, parallelism, obstacle=None, options=None, **settings):
        env = self.job.environment(parallelism, QUICK_CHECKPOINTS | settings)
        parcels = self.job.source(env)
        if obstacle:
            parcels = parcels.map(obstacle, PARCEL).set_parallelism(1)
        self.job.attach(parcels, Configuration.of(CASINO, options))
        return env

    def stop_with_savepoint(self, parallelism):
        obstacle = Obstacle(self.folder, self.parcels // 2, 0.3)
        client = self.environment(parallelism, obstacle).execute_async()
        wait_until((self.folder / "reached").exists, "half of the input", timeout=300)
        # PyFlink's own stop_with_savepoint calls a Java method that no longer exists.
        form = get_gateway().jvm.org.apache.flink.core.execution.SavepointFormatType.CANONICAL
        folder = (self.folder / "savepoints").as_uri()
        path = client._j_job_client.stopWithSavepoint(False, folder, form).get()
        client.get_job_execution_result().result()
        so_far = sum(part.read_bytes().count(b"\n") for part in self.job.output.glob(".part-*"))
        assert len(self.expected) // 4 < so_far < 3 * len(self.expected) // 4
        return {"execution.state-recovery.path": path}


@pytest.fixture(autouse=True)
def flink_log(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("FLINK_LOG_DIR", str(tmp_path_factory.getbasetemp()))


@pytest.fixture
def staged(tmp_path):
    log = write_lines(tmp_path / "log", unreliable_messages(60_000))
    job = FolderJob(tmp_path / "records")
    batches = list(open_reader([str(log)], {}, Configuration.of(CASINO)))
    job.stage(batches, Configuration.of(CASINO), round_size=10_000)
    parcels = len((job.work / "input.txt").read_bytes().splitlines())
    engine = Engine(CASINO)
    outputs = [*(records for batch in batches for records in engine.feed(batch)), *engine.flush()]
    expected = b"".join(each.jsonl() for each in outputs).decode().splitlines()
    assert len(by_stream(expected)) == STREAMS
    return Staged(job, expected, parcels, tmp_path)


def test_a_failed_task_restores_a_checkpoint_and_changes_no_record(staged):
    obstacle = Obstacle(staged.folder, staged.parcels // 2, 0.1, staged.job.work / "checkpoints")
    rejected = staged.job.run(staged.environment(2, obstacle))
    assert written(staged.job.output) == by_stream(staged.expected)
    assert rejected == sum('"type":"error"' in line for line in staged.expected)
    assert 0 < int((staged.folder / "attempt-1").read_text()) <= staged.parcels // 2 + 1


def test_a_savepoint_restored_at_another_parallelism_changes_no_record(staged):
    savepoint = staged.stop_with_savepoint(2)
    staged.job.run(staged.environment(3, **savepoint))
    assert written(staged.job.output) == by_stream(staged.expected)


def test_a_savepoint_restored_with_another_lag_starts_new_epochs(staged):
    savepoint = staged.stop_with_savepoint(1)
    staged.job.run(staged.environment(1, options=Options(lag=2), **savepoint))
    streams = written(staged.job.output)
    for name, expected in by_stream(staged.expected).items():
        records, before = [list(map(json.loads, lines)) for lines in (streams[name], expected)]
        posteriors, decisions, uninterrupted = (
            [(each["seq"], each["epoch"]) for each in source if each["type"] == kind]
            for source, kind in [
                (records, "posterior"),
                (records, "decision"),
                (before, "decision"),
            ]
        )
        assert posteriors == decisions
        assert [seq for seq, _ in decisions] == [seq for seq, _ in uninterrupted]
        assert decisions[-1][1] > 0


def test_single_messages_keep_their_order_through_a_failure_while_they_wait(tmp_path):
    sent = [(None, json.dumps(each)) for each in unreliable_messages(20_000)]
    several = json.dumps([{"stream": f"tâble-{number}", "obs": 6} for number in range(9)])
    sent[5000:5000] = [("tâble-1", "5"), (None, several), (None, "{"), (None, None), (None, "[]")]
    options = Options(lag=3)
    engine = Engine(CASINO, options)
    payloads = [(text or "").encode() for _, text in sent]
    outputs = [*engine.feed_payloads(payloads, [stream for stream, _ in sent]), *engine.flush()]
    expected = b"".join(each.jsonl() for each in outputs).decode().splitlines()

    saved = tmp_path / "checkpoints"
    env = environment(
        2,
        {
            "execution.checkpointing.interval": "200ms",
            "execution.checkpointing.dir": saved.as_uri(),
            "python.fn-execution.bundle.size": "500",
            "restart-strategy.type": "fixed-delay",
        },
    )
    pair = Types.ROW([Types.STRING(), Types.STRING()])
    log = str(write_lines(tmp_path / "log", sent))
    source = FileSource.for_record_stream_format(StreamFormat.text_line_format(), log).build()
    lines = env.from_source(
        source, WatermarkStrategy.no_watermarks(), "log", Types.STRING()
    ).set_parallelism(1)
    messages = lines.map(lambda line: Row(*json.loads(line)), pair).set_parallelism(1)
    messages = messages.map(Obstacle(tmp_path, 6000, 0.003, saved), pair).set_parallelism(1)
    sink = (
        FileSink.for_row_format(str(tmp_path / "records"), Encoder.simple_string_encoder())
        .with_bucket_assigner(BucketAssigner.base_path_bucket_assigner())
        .with_output_file_config(OutputFileConfig.builder().with_part_suffix(".jsonl").build())
        .build()
    )
    decode(messages, CASINO, options, wait_ms=3000).sink_to(sink)
    env.execute()
    assert written(tmp_path / "records") == by_stream(expected)
    assert 0 < int((tmp_path / "attempt-1").read_text()) < len(sent) - 5999


@pytest.mark.parametrize("options", [{"offline": True}, {"lag": -1}])
def test_bad_options_are_refused_before_the_job_starts(options):
    with pytest.raises(ModelError):
        decode(None, CASINO, Options(**options))
