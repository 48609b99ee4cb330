import uuid
from contextlib import ExitStack

import pytest

from dmspark.engine.spark.session import override_settings


@pytest.fixture
def set_spark_setting(spark):
    """Yield a function that changes a setting of the shared session until the test ends."""
    with ExitStack() as stack:
        yield lambda key, value: stack.enter_context(override_settings(spark, {key: str(value)}))


@pytest.fixture
def viewfs_uri(tmp_path, set_spark_setting):
    """Return a URI of `tmp_path` in a scheme that only Hadoop can resolve."""
    mount_table = f"m{uuid.uuid4().hex}"
    set_spark_setting(f"fs.viewfs.mounttable.{mount_table}.link./data", tmp_path.as_uri())
    return f"viewfs://{mount_table}/data"
