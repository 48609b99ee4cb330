"""The Parquet format of a result: its table, with a JSON description in the file's metadata.

A file may have additional tables, called parts. Each part is an embedded Parquet file between the
last row group and the footer, where Parquet readers skip it. The metadata lists their byte ranges.
"""

import io
import json
import os
import zlib
from collections.abc import Mapping
from typing import IO, Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from dmspark.engine.output.opening import open_output
from dmspark.engine.output.tables import LazyTable
from dmspark.errors import InputError
from dmspark.results.checksum import ChecksumSink, has_checksum_mismatch, open_checksummed_writer
from dmspark.results.output import PathOrUri, format_path, resolve_filesystem
from dmspark.results.stats import Stats

#: The highest `Result.format_version` of any result type.
LATEST_FORMAT_VERSION = 2
DESCRIPTION_KEY = b"dmspark"
PARTS_KEY = b"dmspark.parts"


class StoredResult(NamedTuple):
    """The contents of a result's Parquet file.

    Attributes:
        name: The `name` of the result class.
        table: The table that any Parquet reader shows.
        stats: The run statistics.
        settings: The settings, as JSON.
        parts: Additional tables by name.
        format_version: The `format_version` of the result class when the file was written.
        path: The path or URI that the contents were read from.
    """

    name: str
    table: pa.Table | LazyTable
    stats: Stats
    settings: dict[str, Any]
    parts: Mapping[str, pa.Table] = {}
    format_version: int = 1
    path: PathOrUri | None = None


def write_stored_result(stored: StoredResult, stream: IO[bytes]) -> None:
    """Write a result as a checksummed Parquet file, starting at offset 0 of `stream`."""
    description = {
        "format_version": stored.format_version,
        "result": stored.name,
        "settings": stored.settings,
        "stats": stored.stats.remove_local_paths().to_json(),
    }
    metadata = {DESCRIPTION_KEY: json.dumps(description, default=str)}
    table, schema = stored.table, stored.table.schema.with_metadata(metadata)
    # Statistics of list columns are slow to compute, and no reader can prune by them.
    flat_columns = [field.name for field in schema if not pa.types.is_nested(field.type)]
    with open_checksummed_writer(stream, schema, flat_columns) as (writer, sink):
        if isinstance(table, LazyTable):
            for batch in table.iter_batches():
                writer.write_batch(batch)
        else:
            writer.write_table(table)
        if part_ranges := {name: _write_part(part, sink) for name, part in stored.parts.items()}:
            writer.add_key_value_metadata({PARTS_KEY: json.dumps(part_ranges)})


def read_stored_result(path: PathOrUri) -> StoredResult:
    """Read a file of any format version, after verifying its checksum if it has one."""
    filesystem, inner_path = resolve_filesystem(path)
    location = format_path(path)
    try:
        with filesystem.open_input_file(inner_path) as stream:
            file_bytes = stream.read_buffer()
    except FileNotFoundError as error:
        raise InputError(f"{location}: no such file") from error
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"cannot read {location}: {error}") from error
    return _parse_checksummed_file(file_bytes, path)


def serialize_description(stored: StoredResult) -> bytes:
    """Return the stored format of a result without its rows, for the manifest of an output."""
    stream = io.BytesIO()
    write_stored_result(
        stored._replace(table=pa.Table.from_batches([], stored.table.schema)), stream
    )
    return stream.getvalue()


def read_distributed_result(path: PathOrUri, session: Any) -> StoredResult:
    """Read the manifest of a directory or a catalog table. The rows remain in storage."""
    table, manifest = open_output(os.fspath(path), session)
    return _parse_checksummed_file(pa.py_buffer(manifest.description), path)._replace(table=table)


def _parse_checksummed_file(file_bytes: pa.Buffer, path: PathOrUri) -> StoredResult:
    location = format_path(path)
    if has_checksum_mismatch(file_bytes):
        raise InputError(f"{location} is corrupt: its checksum does not match its contents")
    try:
        return _parse_file(file_bytes, path)
    except InputError:
        raise
    except (pa.ArrowException, OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"{location} is not a result saved as Parquet, or is corrupt: {error}"
        ) from error


def _parse_file(file_bytes: pa.Buffer, path: PathOrUri) -> StoredResult:
    location = format_path(path)
    parquet_file = pq.ParquetFile(pa.BufferReader(file_bytes))
    schema_metadata = parquet_file.schema_arrow.metadata or {}
    if DESCRIPTION_KEY not in schema_metadata:
        raise InputError(f"{location} is a Parquet file, but not a result that dmspark saved")
    description = json.loads(schema_metadata[DESCRIPTION_KEY])
    format_version = description["format_version"]
    if format_version > LATEST_FORMAT_VERSION:
        raise InputError(
            f"{location} has format version {format_version}, and this release reads up to version "
            f"{LATEST_FORMAT_VERSION}; upgrade dmspark"
        )
    part_ranges = json.loads((parquet_file.metadata.metadata or {}).get(PARTS_KEY, "{}"))
    return StoredResult(
        name=description["result"],
        table=parquet_file.read().replace_schema_metadata(None),
        stats=Stats.from_json(description["stats"]),
        settings=description["settings"],
        parts={name: _read_part(file_bytes, **entry) for name, entry in part_ranges.items()},
        format_version=format_version,
        path=path,
    )


def _write_part(part: pa.Table, sink: ChecksumSink) -> dict[str, int]:
    buffer_stream = pa.BufferOutputStream()
    pq.write_table(part, buffer_stream)
    part_bytes, offset = buffer_stream.getvalue(), sink.tell()
    sink.write(part_bytes)
    return {"offset": offset, "size": part_bytes.size, "crc32": zlib.crc32(part_bytes)}


def _read_part(file_bytes: pa.Buffer, offset: int, size: int, crc32: int) -> pa.Table:
    part_bytes = file_bytes[offset : offset + size]
    if zlib.crc32(part_bytes) != crc32:
        raise ValueError("an embedded table is damaged, or another program has rewritten the file")
    return pq.ParquetFile(pa.BufferReader(part_bytes)).read()
