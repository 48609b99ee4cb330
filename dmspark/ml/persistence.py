"""Saving and loading in MLlib's format, which both dmspark and pyspark.ml.fpm open."""

import posixpath
import re
from typing import Any

from pyspark.ml.param import Params
from pyspark.ml.util import DefaultParamsReader, DefaultParamsWriter
from pyspark.sql import SparkSession, is_remote
lazy from pyspark.ml.connect.readwrite import RemoteMLWriter

from dmspark.errors import InputError

MLLIB_PACKAGE = "org.apache.spark.ml.fpm"


class MLlibFormatWriter(DefaultParamsWriter):
    """Writer of a stage's metadata under the name of the equivalent MLlib class.

    A stage inside a saved pipeline keeps its own class name, because `Pipeline.load` instantiates
    the class that the metadata names.
    """

    def __init__(self, instance: Params, class_name: str) -> None:
        super().__init__(instance)
        self._class_name = class_name

    def saveImpl(self, path: str) -> None:
        self.save_stage_metadata(path, {})

    def save_stage_metadata(self, path: str, extra_metadata: dict[str, Any]) -> None:
        """Write the parameters and `extra_metadata` to the metadata directory under `path`."""
        stage_pattern = rf"/stages/\d+_{re.escape(self.instance.uid)}$"
        if not re.search(stage_pattern, path):
            extra_metadata = extra_metadata | {"class": f"{MLLIB_PACKAGE}.{self._class_name}"}
        self.saveMetadata(self.instance, path, self.sparkSession, extra_metadata)

    def _handleOverwrite(self, path: str) -> None:
        # pyspark's implementation requires a JVM, which a Spark Connect client lacks.
        if is_remote():
            RemoteMLWriter.handleOverwrite(path, True)
        else:
            super()._handleOverwrite(path)


def get_data_path(path: str) -> str:
    """Return the directory of a saved model's Parquet files."""
    return posixpath.join(path, "data")


def load_metadata(session: SparkSession, path: str, class_name: str) -> dict[str, Any]:
    """Read the metadata of a stage that dmspark or MLlib saved, and check its class."""
    metadata = DefaultParamsReader.loadMetadata(path, session)
    if metadata["class"].rpartition(".")[2] != class_name:
        raise InputError(f"{path} contains a {metadata['class']}; expected an {class_name}")
    return metadata


def restore_params[Stage: Params](stage: Stage, metadata: dict[str, Any]) -> Stage:
    """Set the uid and the parameters of `stage` from saved metadata, and return it."""
    readable_stage: Any = stage._resetUid(metadata["uid"])
    DefaultParamsReader.getAndSetParams(readable_stage, metadata)
    return stage
