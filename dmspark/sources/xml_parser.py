"""A streaming expat parser with bounded buffers and errors that give a location."""

from collections.abc import Callable, Iterator
from functools import cache
from html.entities import name2codepoint
from typing import IO
from xml.parsers import expat

from dmspark.errors import InputError, LimitError

BLOCK_BYTES = 1 << 20
#: The limit on one tag or comment, which expat buffers in full, and on one text value.
MAX_TOKEN_LENGTH = 1 << 24


class XmlParser:
    """Base class of the XML readers, which set their handlers on `self.expat`.

    External entities and DTDs are never loaded. If `reads_values`, the HTML entities stand in for
    an external DTD, and any other undeclared entity in text is an error.
    """

    def __init__(
        self, encoding: str | None, format_location: Callable[[int], str], reads_values: bool
    ) -> None:
        self.expat = expat.ParserCreate(encoding)
        self.expat.buffer_text = True
        self.expat.ExternalEntityRefHandler = self._skip_external_entity
        self.skipped_entity_count = 0
        self._format_location = format_location
        self._byte_count = 0
        self._has_html_entities = False
        if reads_values:
            self.expat.SetParamEntityParsing(expat.XML_PARAM_ENTITY_PARSING_UNLESS_STANDALONE)
            self.expat.SkippedEntityHandler = self._reject_undeclared_entity

    def parse_stream(self, stream: IO[bytes]) -> Iterator[None]:
        """Parse `stream` in blocks, and yield after each so that the caller can emit output."""
        while block := stream.read(BLOCK_BYTES):
            self.parse_block(block, is_final=False)
            self._byte_count += len(block)
            if self._byte_count - self.expat.CurrentByteIndex > MAX_TOKEN_LENGTH:
                raise self.create_length_error("an XML tag or comment", "bytes")
            yield
        self.parse_block(b"", is_final=True)
        yield

    def parse_block(self, data: bytes | str, is_final: bool) -> None:
        try:
            self.expat.Parse(data, is_final)
        except expat.ExpatError as error:
            raise InputError(
                f"{self._format_location(error.lineno)}, column {error.offset + 1}: "
                f"invalid XML: {expat.ErrorString(error.code)}"
            ) from None
        except InputError:
            raise
        except (LookupError, ValueError) as error:
            raise InputError(
                f"{self._format_location(1)}: {error}; save the XML as UTF-8"
            ) from None

    def create_length_error(self, subject: str, unit: str) -> LimitError:
        location = self._format_location(self.expat.CurrentLineNumber)
        return LimitError(f"{location}: {subject} is longer than {MAX_TOKEN_LENGTH:,} {unit}")

    def _skip_external_entity(self, context: str | None, *identifiers: str | None) -> int:
        # The context is None for a DTD or a parameter entity.
        if context is not None:
            self.skipped_entity_count += 1
        elif not self._has_html_entities:
            self._has_html_entities = True
            self.expat.ExternalEntityParserCreate(None, "utf-8").Parse(_build_html_dtd(), True)
        return 1

    def _reject_undeclared_entity(self, name: str, is_parameter_entity: bool) -> None:
        if not is_parameter_entity:
            raise InputError(
                f"{self._format_location(self.expat.CurrentLineNumber)}: the entity &{name}; is "
                "not declared, and external DTDs are not loaded; declare it in the DOCTYPE"
            )


@cache
def _build_html_dtd() -> bytes:
    entities = {name: code for name, code in name2codepoint.items() if code > 127}
    return "".join(f'<!ENTITY {name} "&#{code};">' for name, code in entities.items()).encode()


def strip_namespace(name: str) -> str:
    return name.rpartition(":")[2]
