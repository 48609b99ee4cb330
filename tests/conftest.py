import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from dmspark.cli import main
from dmspark.engine.spark.session import start_session

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# The tests' JVMs are short-lived, so the optimizing compiler and a concurrent collector cost more
# CPU time than they save.
os.environ.setdefault("JAVA_TOOL_OPTIONS", "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC")

REPOSITORY_ROOT = Path(__file__).resolve().parent.parent
DATA_DIRECTORY = REPOSITORY_ROOT.parent / "shared" / "data"


@pytest.fixture(scope="session")
def data_directory():
    """Return the directory of the public data sets."""
    if not DATA_DIRECTORY.is_dir():
        pytest.skip("the public data sets are not in ../shared/data")
    return DATA_DIRECTORY


@pytest.fixture(scope="session")
def spark():
    session = start_session("local[2]")
    yield session
    session.stop()


@pytest.fixture(params=["embedded", "spark"])
def engine_options(request):
    """Return the options that run a job on each engine."""
    return {"spark": request.getfixturevalue("spark")} if request.param == "spark" else {}


@pytest.fixture
def run_command(capfd):
    """Return a function that runs a command in this process: (exit code, stdout, stderr)."""

    def run_main(*arguments):
        with pytest.raises(SystemExit) as exit_info:
            main(list(map(str, arguments)))
        return exit_info.value.code, *capfd.readouterr()

    return run_main
