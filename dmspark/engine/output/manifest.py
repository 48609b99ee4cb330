"""The manifest, whose presence marks a directory or a catalog table as a complete result."""

import base64
import json
from collections.abc import Collection, Mapping
from typing import NamedTuple, Self

import pyarrow as pa

from dmspark.errors import InputError

#: Versions 1 and 2 are the formats of single files.
FORMAT_VERSION = 3
#: Parquet readers skip a name that starts with an underscore. It is a directory with one file,
#: because Spark Connect can write nothing else.
MANIFEST_DIRECTORY = "_dmspark"


class Manifest(NamedTuple):
    """The description of a committed output."""

    schema: pa.Schema
    row_count: int
    #: The size of each part file, by name. Empty for a catalog table.
    part_sizes: Mapping[str, int]
    #: The result's type, settings and statistics, as a stored result without rows.
    description: bytes

    def to_json(self) -> str:
        """Serialize the manifest as one line of ASCII."""
        document = {
            "format_version": FORMAT_VERSION,
            "rows": self.row_count,
            "parts": self.part_sizes,
            "schema": base64.b64encode(self.schema.serialize()).decode(),
            "result": base64.b64encode(self.description).decode(),
        }
        return json.dumps(document)

    @classmethod
    def from_json(cls, text: str | bytes | None, location: str) -> Self:
        """Parse the manifest of `location`. A `text` of None means that it has none."""
        if text is None:
            raise InputError(
                f"{location} is not a complete result: it has no manifest, so dmspark did not "
                "write it, or the job did not finish"
            )
        try:
            document = json.loads(text)
            if (format_version := document["format_version"]) > FORMAT_VERSION:
                raise InputError(
                    f"{location} has format version {format_version}, and this release reads up to "
                    f"version {FORMAT_VERSION}; upgrade dmspark"
                )
            schema = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(document["schema"])))
            description = base64.b64decode(document["result"])
            return cls(schema, int(document["rows"]), dict(document["parts"]), description)
        except InputError:
            raise
        except (pa.ArrowException, OSError, ValueError, KeyError, TypeError) as error:
            raise InputError(f"the manifest of {location} is corrupt: {error}") from error

    def validate_parts(self, file_sizes: Mapping[str, int], location: str) -> None:
        """Raise InputError unless `file_sizes` has every part, with its committed size."""
        for name, size in self.part_sizes.items():
            if file_sizes.get(name) != size:
                cause = "has changed" if name in file_sizes else "is missing"
                raise InputError(f"{location} is corrupt: its part {name} {cause}")


def format_names(names: Collection[str]) -> str:
    """Name the first of `names` in a message, and count the others."""
    return min(names) + (f" and {len(names) - 1:,} more" if len(names) > 1 else "")
