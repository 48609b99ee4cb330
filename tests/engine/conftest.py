import pytest

from dmspark.engine import ExecutionOptions


@pytest.fixture
def engine(engine_options):
    with ExecutionOptions(memory="1MB", **engine_options).create_engine() as engine:
        yield engine


@pytest.fixture
def spark_engine(spark):
    with ExecutionOptions(spark=spark).create_engine() as engine:
        yield engine
