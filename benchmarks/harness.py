"""Timing, result checks and reporting for all suites."""

import gc
import json
import os
import statistics
import subprocess
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import ANY

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.compute as pc

import dmspark
from dmspark.engine.spark.session import start_session

ROOT = Path(__file__).resolve().parent.parent
#: A call is repeated for this many seconds or this many runs, and the fastest run is reported.
TIME_BUDGET_SECONDS, MAX_RUNS = 2.0, 7
#: Warm-up is limited by both. Spark's JVM needs a few runs to compile its path to Python.
WARM_UP_RUNS, WARM_UP_SECONDS = 3, 6.0


@dataclass(frozen=True)
class BenchmarkContext:
    """The directory of public data, a scratch directory, and the peers' executables by name."""

    data_directory: Path
    scratch_directory: Path
    programs: Mapping[str, str]


class Contender(NamedTuple):
    """A timed call `run`, and an untimed `extract_answer` that makes its result comparable."""

    run: Callable[[], Any]
    extract_answer: Callable[[Any], Any]


def compute_digest(counts: Any, lengths: Any) -> tuple[int, int, int]:
    """Return the number of patterns, the sum of their counts, and the sum of length × count."""
    counts = np.asarray(counts, np.int64)
    return len(counts), int(counts.sum()), int(counts @ np.asarray(lengths, np.int64))


def compute_table_digest(
    table: pa.Table, list_column: str, count_column: str = "count"
) -> tuple[int, int, int]:
    """Return the digest of a table whose `list_column` contains the patterns."""
    return compute_digest(table[count_column], pc.list_value_length(table[list_column]))


def measure_best_time(contender: Contender) -> tuple[float, Any]:
    """Return the fastest time of several runs, and the answer of the last."""
    times: list[float] = []
    while True:
        gc.collect()
        start_time = time.perf_counter()
        result = contender.run()
        times.append(time.perf_counter() - start_time)
        if sum(times) >= TIME_BUDGET_SECONDS or len(times) == MAX_RUNS:
            return min(times), contender.extract_answer(result)
        del result


def time_contenders(
    case_name: str, contender: Contender, peers: Mapping[str, Contender]
) -> tuple[float, str, float]:
    """Return dmspark's warm time, the fastest peer's name and its time; exit if answers differ."""
    gc.collect()
    start_time = time.perf_counter()
    for _ in range(WARM_UP_RUNS):
        if time.perf_counter() - start_time < WARM_UP_SECONDS:
            contender.run()
    seconds, expected = measure_best_time(contender)
    times = {}
    for name, peer in peers.items():
        times[name], answer = measure_best_time(peer)
        if answer != expected:
            sys.exit(f"{case_name}: dmspark's answer is {expected}, but that of {name} is {answer}")
    fastest_peer = min(times, key=times.__getitem__)
    return seconds, fastest_peer, times[fastest_peer]


class Comparison:
    """A Markdown table of dmspark against the fastest of its peers, printed row by row."""

    def __init__(self, title: str) -> None:
        self._ratios: list[float] = []
        print_table_header(title, "case", "dmspark, s", "fastest peer", "peer, s", "ratio")

    def add_case(
        self, case_name: str, contender: Contender, peers: Mapping[str, Contender]
    ) -> None:
        seconds, fastest_peer, peer_seconds = time_contenders(case_name, contender, peers)
        self._ratios.append(peer_seconds / seconds)
        print_table_row(
            case_name,
            f"{seconds:.3f}",
            fastest_peer,
            f"{peer_seconds:.3f}",
            f"{self._ratios[-1]:.1f}×",
        )

    def print_mean(self) -> None:
        print_table_row(
            "geometric mean", "", "", "", f"{statistics.geometric_mean(self._ratios):.1f}×"
        )


class BenchmarkCase(NamedTuple):
    name: str
    contender: Contender
    peer_name: str
    peer: Contender


def make_baseline(function: Callable[..., Any], *arguments: Any) -> Contender:
    """Return a contender whose answer is not compared, such as one that only reads the input."""
    return Contender(partial(function, *arguments), lambda _: ANY)


def make_size_sweep(
    title: str,
    generate_cases: Callable[[BenchmarkContext, int], Iterator[BenchmarkCase]],
    unit: str,
    *sizes: int,
) -> Callable[[BenchmarkContext], None]:
    """Return a benchmark part that times the same cases at each of `sizes`, a column for each."""

    def run_part(context: BenchmarkContext) -> None:
        figures_by_case = defaultdict(list)
        for size in sizes:
            for case in generate_cases(context, size):
                seconds, _, peer_seconds = time_contenders(
                    case.name, case.contender, {case.peer_name: case.peer}
                )
                figures_by_case[case.name, case.peer_name] += [
                    f"{seconds:.3f}",
                    f"{peer_seconds / seconds:.1f}×",
                ]
        columns = [name for size in sizes for name in (f"{size:,} {unit}, s", "ratio")]
        print_table_header(title, "case", "baseline", *columns)
        for names, figures in figures_by_case.items():
            print_table_row(*names, *figures)

    return run_part


def print_table_header(title: str, *columns: str) -> None:
    print(f"\n### {title}\n")
    print_table_row(*columns)
    print_table_row(*["---"] * len(columns))


def print_table_row(*fields: Any) -> None:
    print("|", " | ".join(map(str, fields)), "|", flush=True)


@contextmanager
def open_local_spark(connect: bool = False) -> Iterator[Any]:
    """Yield a `local[2]` session with the settings under which MLlib is fastest."""
    os.environ["PYSPARK_SUBMIT_ARGS"] = (
        "--driver-memory 8g --conf spark.serializer=org.apache.spark.serializer.KryoSerializer "
        "--conf spark.sql.shuffle.partitions=2 --conf spark.driver.maxResultSize=0 pyspark-shell"
    )
    session = start_session(remote="local[2]") if connect else start_session("local[2]")
    try:
        yield session
    finally:
        session.stop()


def cache_frame(session: Any, table: pa.Table) -> Any:
    """Return `table` as a cached DataFrame with one partition per core."""
    frame = session.createDataFrame(table).repartition(2).cache()
    frame.count()
    return frame


def time_command(*arguments: Any, **environment: str) -> float:
    """Return the seconds of a `dmspark` command, from process start to exit."""
    return _time_process([sys.executable, "-m", "dmspark", *arguments], environment)


def time_python(program: str) -> float:
    return _time_process([sys.executable, "-c", program], {})


def time_spark_submit(job: str, *arguments: Any) -> float:
    """Return the seconds of a script in jobs/ under spark-submit, on two executor processes."""
    launcher = [
        Path(sys.executable).with_name("spark-submit"),
        "--master",
        "local-cluster[2,1,1024]",
    ]
    environment = {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "SPARK_CONF_DIR": str(ROOT / "conf"),
        "SPARK_LOCAL_IP": "127.0.0.1",
    }
    return _time_process([*launcher, ROOT / "jobs" / job, *arguments], environment)


def _time_process(arguments: Sequence[Any], environment: Mapping[str, str]) -> float:
    start_time = time.perf_counter()
    process = subprocess.run(
        list(map(str, arguments)), env=os.environ | environment, capture_output=True
    )
    if process.returncode:
        sys.exit(process.stderr.decode())
    return time.perf_counter() - start_time


class MemoryFootprint(NamedTuple):
    seconds: float
    #: Anonymous memory in MB, before the call and at its peak.
    idle_mb: float
    peak_mb: float
    pattern_count: int


def measure_footprint(
    function: str, warm_up_path: Path, data_path: Path, **options: Any
) -> MemoryFootprint:
    """Measure `dmspark.<function>(data_path, **options)` in a new process, after a warm-up call."""
    call = json.dumps([function, str(warm_up_path), str(data_path), options])
    probe = [sys.executable, "-m", "benchmarks.harness", call]
    return MemoryFootprint(*json.loads(subprocess.check_output(probe, cwd=ROOT)))


def _probe_footprint(
    function: str, warm_up_path: str, data_path: str, options: dict[str, Any]
) -> MemoryFootprint:

    def get_anonymous_mb() -> float:
        memory = psutil.Process().memory_info()
        return (memory.rss - getattr(memory, "shared", 0)) / 2**20

    def sample_memory() -> None:
        while not finished.wait(0.005):
            samples.append(get_anonymous_mb())

    getattr(dmspark, function)(warm_up_path, **options)
    samples, finished = [get_anonymous_mb()], threading.Event()
    threading.Thread(target=sample_memory).start()
    try:
        seconds, pattern_count = measure_best_time(
            Contender(lambda: getattr(dmspark, function)(data_path, **options), len)
        )
    finally:
        finished.set()
    return MemoryFootprint(seconds, samples[0], max(samples), pattern_count)


if __name__ == "__main__":
    print(json.dumps(_probe_footprint(*json.loads(sys.argv[1]))))
