"""A standalone Spark cluster on this machine's loopback addresses: a master and two workers."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil
import pyspark

LOOPBACK = "127.0.0.1"
# Spark runs a speculative task only on another host. On Linux, all of 127/8 is loopback.
WORKER_HOSTS = (LOOPBACK, "127.0.0.2" if sys.platform == "linux" else LOOPBACK)
SPARK_HOME = Path(pyspark.__file__).parent
STARTUP_TIMEOUT_SECONDS = 180
MASTER_CLASS = "org.apache.spark.deploy.master.Master"
WORKER_CLASS = "org.apache.spark.deploy.worker.Worker"


def find_free_port() -> int:
    """Return a TCP port that is currently unused on loopback."""
    with socket.create_server((LOOPBACK, 0)) as server:
        return server.getsockname()[1]


@contextmanager
def run_daemon(
    command: Sequence[object], log_path: Path, ready_message: str, host: str = LOOPBACK
) -> Iterator[None]:
    """Start a Spark program, wait until it logs `ready_message`, and kill it after the block."""
    environment = os.environ | {
        "SPARK_HOME": str(SPARK_HOME),
        "SPARK_CONF_DIR": str(log_path.parent),
        "SPARK_LOCAL_IP": host,
        "SPARK_MASTER_OPTS": "-Dspark.master.rest.enabled=false",
    }
    arguments = [str(SPARK_HOME / "bin" / str(command[0])), *map(str, command[1:])]
    with log_path.open("w") as log_file:
        process = psutil.Popen(
            arguments,
            env=environment,
            stdout=log_file,
            stderr=subprocess.STDOUT,
            cwd=log_path.parent,
        )
    try:
        deadline = time.monotonic() + STARTUP_TIMEOUT_SECONDS
        while ready_message not in log_path.read_text():
            if process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{log_path.stem} did not start:\n{log_path.read_text()}")
            time.sleep(0.2)
        yield
    finally:
        with suppress(psutil.NoSuchProcess):
            for descendant in [process, *process.children(recursive=True)]:
                with suppress(psutil.NoSuchProcess):
                    descendant.kill()
        process.wait()


@contextmanager
def run_standalone_cluster(work_directory: Path, port: int) -> Iterator[str]:
    """Run the cluster within the block, and yield the master URL."""
    master_url = f"spark://{LOOPBACK}:{port}"
    with ExitStack() as daemons:
        master = ["spark-class", MASTER_CLASS, "-h", LOOPBACK, "-p", port, "--webui-port", 0]
        daemons.enter_context(run_daemon(master, work_directory / "master.log", "New state: ALIVE"))
        for index, host in enumerate(WORKER_HOSTS):
            worker = ["spark-class", WORKER_CLASS, "-h", host, "-c", 1, "-m", "2g"]
            worker += ["--webui-port", 0, "-d", work_directory / f"worker{index}", master_url]
            log_path = work_directory / f"worker{index}.log"
            daemons.enter_context(run_daemon(worker, log_path, "Successfully registered", host))
        yield master_url


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with (
        tempfile.TemporaryDirectory() as log_directory,
        run_standalone_cluster(Path(log_directory), 7077) as url,
    ):
        print(f"Master: {url}. Logs: {log_directory}. Ctrl-C stops the cluster.", flush=True)
        with suppress(KeyboardInterrupt):
            signal.pause()
