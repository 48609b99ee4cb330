"""A CRC-32 of a complete Parquet file, stored in that file's own footer.

Parquet's page checksums cover neither page headers nor the footer. This one covers every byte of
the file except its own eight hexadecimal digits. It is located by a byte search, so that it is
verified before any damaged structure is parsed. A bit flip in the key itself disables the check,
and then the rest of the file is intact.
"""

import zlib
from collections.abc import Buffer, Iterator, Sequence
from contextlib import contextmanager
from typing import IO

import pyarrow as pa
import pyarrow.parquet as pq

CHECKSUM_KEY = b"dmspark.crc32"
DIGIT_COUNT = 8
#: The key, followed by the Thrift field header and length of its value.
CHECKSUM_PREFIX = CHECKSUM_KEY + bytes([0x18, DIGIT_COUNT])
#: A Parquet file ends with the footer's length, in four bytes, and the magic number.
TRAILER_BYTES = 8


class ChecksumSink:
    """A binary sink that accumulates the CRC-32 of what it forwards to `stream`."""

    closed = False

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        self._crc = self._position = 0
        self._footer: bytearray | None = None

    def write(self, data: Buffer) -> None:
        if self._footer is None:
            self._crc = zlib.crc32(data, self._crc)
            self._stream.write(data)
        else:
            self._footer += data
        self._position += memoryview(data).nbytes

    def tell(self) -> int:
        return self._position

    def write_footer(self, writer: pq.ParquetWriter) -> None:
        """Close `writer`, and forward its footer with the checksum filled in."""
        self._footer = footer = bytearray()
        writer.add_key_value_metadata({CHECKSUM_KEY: b"0" * DIGIT_COUNT})
        writer.close()
        offset = footer.rindex(CHECKSUM_PREFIX) + len(CHECKSUM_PREFIX)
        footer[offset : offset + DIGIT_COUNT] = _compute_digits(footer, offset, self._crc)
        self._stream.write(footer)

    def discard_output(self) -> None:
        """Stop forwarding, so that a failed write is not followed by a valid footer."""
        self._footer = bytearray()


@contextmanager
def open_checksummed_writer(
    stream: IO[bytes], schema: pa.Schema, statistics_columns: Sequence[str]
) -> Iterator[tuple[pq.ParquetWriter, ChecksumSink]]:
    """Yield a Parquet writer and its sink, and write the checksummed footer on success."""
    sink = ChecksumSink(stream)
    with pq.ParquetWriter(sink, schema, write_statistics=statistics_columns) as writer:
        try:
            yield writer, sink
        except BaseException:
            sink.discard_output()
            raise
        sink.write_footer(writer)


def has_checksum_mismatch(file_bytes: Buffer) -> bool:
    """Return whether a Parquet file has a checksum that differs from that of its bytes."""
    data = memoryview(file_bytes).cast("B")
    footer_size = int.from_bytes(data[-TRAILER_BYTES : -TRAILER_BYTES + 4], "little")
    footer_start = max(len(data) - TRAILER_BYTES - footer_size, 0)
    prefix_offset = bytes(data[footer_start:]).rfind(CHECKSUM_PREFIX)
    if prefix_offset < 0:
        return False
    offset = footer_start + prefix_offset + len(CHECKSUM_PREFIX)
    return data[offset : offset + DIGIT_COUNT] != _compute_digits(data, offset, 0)


def _compute_digits(data: Buffer, digit_offset: int, initial_crc: int) -> bytes:
    """Return the CRC-32 of `data` without the digits at `digit_offset`, in hexadecimal."""
    with memoryview(data) as view:
        crc = zlib.crc32(view[:digit_offset], initial_crc)
        return b"%08x" % zlib.crc32(view[digit_offset + DIGIT_COUNT :], crc)
