"""The job behind `streamhmm flink`: logs in, a folder of records out, each exactly once."""

import base64
import os
import re
import shutil
import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from py4j.protocol import Py4JError
from pyflink.common import Encoder, Types, WatermarkStrategy
from pyflink.datastream import DataStream, OutputTag, StreamExecutionEnvironment
from pyflink.datastream.connectors import file_system as files
from pyflink.util.exceptions import JavaException

from streamhmm.base.errors import StreamHMMError
from streamhmm.engine.configuration import Configuration
from streamhmm.flink.environment import environment
from streamhmm.flink.operator import PARCEL, DecodeParcels, settings_of
from streamhmm.flink.shards import ShardSorter
from streamhmm.recording.replay import Item

#: Observations that are sorted into shards at a time.
ROUND = 1 << 18
_NEVER = 1 << 60
_SETTINGS = {
    # Parcels are large, and a checkpoint waits for the bundle to end.
    "python.fn-execution.bundle.size": "32",
    "execution.checkpointing.interval": "10s",
    "execution.checkpointing.externalized-checkpoint-retention": "RETAIN_ON_CANCELLATION",
    "restart-strategy.type": "exponential-delay",
    "restart-strategy.exponential-delay.attempts-before-reset-backoff": "3",
}


class FolderJob:
    """Until it finishes, it keeps its input and checkpoints in `_streamhmm` under `output`."""

    def __init__(self, output: str | os.PathLike[str]) -> None:
        self.output = Path(output).resolve()
        self.work = self.output / "_streamhmm"
        self._input = self.work / "input.txt"

    @property
    def unfinished(self) -> bool:
        return self._input.exists()

    def stage(
        self, items: Iterable[Item], configuration: Configuration, round_size: int = ROUND
    ) -> None:
        """Writes all input to one file, because Flink reads a folder's files in no set order."""
        self.work.mkdir(parents=True, exist_ok=True)
        sorter, draft = ShardSorter(configuration), self._input.with_suffix(".new")
        try:
            with draft.open("wb") as file:
                for item in items:
                    sorter.add(item)
                    if sorter.size >= round_size:
                        file.writelines(map(_line, sorter.parcels()))
                file.writelines(map(_line, sorter.parcels()))
        except BaseException:
            shutil.rmtree(self.work)
            raise
        draft.replace(self._input)

    def environment(
        self, parallelism: int | None, settings: Mapping[str, str]
    ) -> StreamExecutionEnvironment:
        """It starts from the latest checkpoint, if there is one."""
        checkpoints = self.work / "checkpoints"
        own = {**_SETTINGS, "execution.checkpointing.dir": checkpoints.as_uri()}
        if saved := [path.parent for path in checkpoints.glob("*/chk-*/_metadata")]:
            latest = max(saved, key=lambda path: int(path.name.removeprefix("chk-")))
            own["execution.state-recovery.path"] = latest.as_uri()
        os.environ.setdefault("FLINK_LOG_DIR", str(self.work))
        return environment(parallelism, own | dict(settings))

    def source(self, env: StreamExecutionEnvironment) -> DataStream:
        lines = files.FileSource.for_record_stream_format(
            files.StreamFormat.text_line_format(), str(self._input)
        ).build()
        read = env.from_source(lines, WatermarkStrategy.no_watermarks(), "logs", Types.STRING())
        return read.uid("logs").set_parallelism(1).map(_parcel, PARCEL).set_parallelism(1)

    def attach(self, parcels: DataStream, configuration: Configuration, flush: bool = True) -> None:
        errors = OutputTag("errors", Types.STRING())
        decode = DecodeParcels(settings_of(configuration), 0, flush, blocks=True, errors=errors)
        records = decode.applied_to(parcels)
        records.sink_to(_sink(self.output)).uid("records")
        records.get_side_output(errors).sink_to(_sink(self.work / "errors")).uid("errors")

    def run(self, env: StreamExecutionEnvironment) -> int:
        """Waits for the job, clears its working files, and returns how much input was rejected."""
        try:
            _wait(env.execute_async("streamhmm"))
        except (Py4JError, JavaException) as error:
            raise StreamHMMError(
                f"the Flink job failed: {_root_cause(error)}\n"
                f"A local cluster's log is in {os.environ['FLINK_LOG_DIR']}. "
                "Give --resume to go on from the last checkpoint."
            ) from None
        rejected = 0
        for path in self.work.glob("errors/part-*"):
            with path.open("rb") as errors:
                rejected += sum(1 for _ in errors)
        for abandoned in self.output.glob(".part-*.inprogress.*"):
            abandoned.unlink()
        self._input.unlink()
        shutil.rmtree(self.work, ignore_errors=True)  # Flink is deleting its checkpoints too.
        return rejected


def logs_in(path: Path) -> tuple[str, ...]:
    """A folder's files by name, with 2 before 10, and a recording's numbered parts before it."""
    if not path.is_dir():
        return (str(path),)
    logs = [str(each) for each in path.iterdir() if each.is_file() and each.name[0] not in "._"]
    if not logs:
        raise StreamHMMError(f"{path} holds no files")
    return tuple(
        sorted(logs, key=lambda name: (re.sub(r"\d+", lambda n: n[0].zfill(32), name), name))
    )


def _line(parcel: tuple[int, bytes]) -> bytes:
    return b"%d %s\n" % (parcel[0], base64.b64encode(parcel[1]))


def _parcel(line: str) -> tuple[int, bytes]:
    shard, _, text = line.partition(" ")
    return int(shard), base64.b64decode(text)


def _sink(folder: Path) -> files.FileSink:
    """One file for each task, so that a stream's records stay together and in order."""
    return (
        files.FileSink.for_row_format(str(folder), Encoder.simple_string_encoder())
        .with_bucket_assigner(files.BucketAssigner.base_path_bucket_assigner())
        .with_rolling_policy(files.RollingPolicy.default_rolling_policy(_NEVER, _NEVER, _NEVER))
        .with_output_file_config(
            files.OutputFileConfig.builder().with_part_suffix(".jsonl").build()
        )
        .build()
    )


def _wait(client: Any) -> None:
    outcome = client.get_job_execution_result()

    def until_done() -> None:
        while not outcome.done():  # Polled, so that Ctrl-C gets in.
            time.sleep(0.1)

    try:
        until_done()
    except KeyboardInterrupt:
        client.cancel().result()
        until_done()  # Leaving before the tasks have closed would strand their Python workers.
        raise
    outcome.result()


def _root_cause(error: Exception) -> str:
    """The last line of a Java or Python trace that is not a frame."""
    lines = [line for line in str(error).splitlines() if line and not line[0].isspace()]
    return lines[-1].removeprefix("Caused by: ")
