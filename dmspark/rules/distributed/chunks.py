"""Chunks of itemsets, each with the subsets that its rules need, and their rules."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from dmspark.engine.joins import hash_arrays
from dmspark.errors import LimitError
from dmspark.rules.correction import PValueCounts, count_p_values
from dmspark.rules.itemset_table import ItemsetTable
from dmspark.rules.measures import ContingencyTables
from dmspark.rules.options import AssociationRuleOptions
from dmspark.rules.splitter import (
    ITEMSETS_PER_TASK,
    RULES_PER_BATCH,
    ItemsetSplitter,
    MissingSubsetsError,
)
from dmspark_kernels.arrays import Counts
from dmspark_kernels.block import Block, concatenate_blocks, merge_duplicate_rows, take_rows
from dmspark_kernels.rules.derive import RuleTriples

#: A task's memory, divided by this, is the maximum number of rules of one kernel call.
BYTES_PER_RULE = 256
#: A chunk whose subsets exceed the memory is split into this many.
SPLIT_FACTOR = 8


class ItemsetChunk(NamedTuple):
    """The first `itemset_count` rows of `block` yield rules, and the others are their subsets."""

    block: Block
    itemset_count: int
    has_all_subsets: bool = False
    #: Whether `block` is known to have every subset that the rules need.
    is_complete: bool = False

    def compute_key(self) -> int:
        """Return a key that identifies the chunk by its itemsets."""
        offsets = self.block.offsets[: self.itemset_count + 1]
        return hash_arrays(offsets, self.block.codes[: offsets[-1]])


class SubsetRequest(NamedTuple):
    """A chunk, and the subsets whose counts it lacks. `key` identifies the chunk."""

    key: int
    chunk: ItemsetChunk
    subsets: Block

    def add_counts(self, counts: Counts) -> ItemsetChunk:
        """Return the chunk with the subsets appended."""
        block = concatenate_blocks([self.chunk.block, self.subsets._replace(weights=counts)])
        return self.chunk._replace(block=block)


class UnadjustedRules(NamedTuple):
    """Rules whose measures await the multiple-testing correction."""

    sides: pa.RecordBatch
    tables: ContingencyTables


class RangeOverflowError(Exception):
    """A range of itemsets has too many rules for one kernel call."""


@dataclass(frozen=True)
class ChunkProcessor:
    """The steps that a worker runs on a chunk.

    Attributes:
        empty_table: A table without rows, which supplies the labels.
        record_count: The number of records in which the itemsets were counted.
        options: The constraints and measures.
        memory: The bytes that a task may use.
    """

    empty_table: ItemsetTable
    record_count: int
    options: AssociationRuleOptions
    memory: int

    @property
    def needs_one_round(self) -> bool:
        """Whether the subsets that a chunk needs do not depend on the counts of other subsets."""
        return self.options.max_consequent == 1 and not self.options.non_redundant

    def build_schema(self) -> pa.Schema:
        """Return the schema of the rules."""
        splitter = self._create_splitter(ItemsetChunk(self.empty_table.block, 0))
        rules = np.empty((0, 3), np.int32)
        tables = replace(splitter.build_tables(rules), adjust_p_values=np.asarray)
        measures = self.options.build_measure_columns(tables)
        return pa.RecordBatch.from_pydict(splitter.build_side_columns(rules) | measures).schema

    def request_subsets(self, chunk: ItemsetChunk) -> Iterator[SubsetRequest]:
        """Find the subsets that `chunk` lacks; split it if they would exceed the memory."""
        subsets = self.empty_table.block if chunk.is_complete else self._find_missing_subsets(chunk)
        if subsets is None:
            if chunk.itemset_count == 1:
                raise self._create_memory_error(chunk.block, 0)
            for block in split_block(chunk.block, chunk.itemset_count, SPLIT_FACTOR):
                yield from self.request_subsets(ItemsetChunk(block, len(block.weights)))
            return
        is_complete = self.needs_one_round or not len(subsets.weights)
        yield SubsetRequest(chunk.compute_key(), chunk._replace(is_complete=is_complete), subsets)

    def complete_chunk(
        self, chunk: ItemsetChunk, count_itemsets: Callable[[Block], Counts]
    ) -> Iterator[ItemsetChunk]:
        """Add all the subsets that `chunk` needs, given a function that counts them locally."""
        pending = [chunk]
        while pending:
            for request in self.request_subsets(pending.pop()):
                chunk = request.chunk
                if len(request.subsets.weights):
                    chunk = request.add_counts(count_itemsets(request.subsets))
                if chunk.is_complete:
                    yield chunk
                else:
                    pending.append(chunk)

    def test_rules(self, chunk: ItemsetChunk) -> Iterator[PValueCounts]:
        """Yield the p-values of all rules of a complete chunk, whatever their confidence."""
        splitter = self._create_splitter(chunk)
        return map(count_p_values, self._map_ranges(splitter.compute_p_values, chunk))

    def build_batches(self, chunk: ItemsetChunk) -> Iterator[pa.RecordBatch]:
        """Yield the rules of a complete chunk, for options without a correction."""
        splitter = self._create_splitter(chunk)
        return map(splitter.build_batch, self._select_rules(splitter, chunk))

    def build_unadjusted_rules(self, chunk: ItemsetChunk) -> Iterator[UnadjustedRules]:
        """Yield the rules of a complete chunk, before `having` and `top` are applied."""
        splitter = self._create_splitter(chunk)
        for rules in self._select_rules(splitter, chunk):
            sides = pa.RecordBatch.from_pydict(splitter.build_side_columns(rules))
            yield UnadjustedRules(sides, splitter.build_tables(rules))

    def _select_rules(
        self, splitter: ItemsetSplitter, chunk: ItemsetChunk
    ) -> Iterator[RuleTriples]:
        for rules in self._map_ranges(splitter.select_rules, chunk):
            for start in range(0, len(rules), RULES_PER_BATCH):
                yield rules[start : start + RULES_PER_BATCH]

    def _create_splitter(self, chunk: ItemsetChunk) -> ItemsetSplitter:
        options = self.options
        if options.correction != "none":
            options = replace(
                options, correction="none", having=(), measures=(), sort_by="count", top=None
            )
        return ItemsetSplitter(
            replace(self.empty_table, block=chunk.block),
            self.record_count,
            options,
            chunk.has_all_subsets,
            self.memory // BYTES_PER_RULE,
            RangeOverflowError,
            workers=1,
        )

    def _find_missing_subsets(self, chunk: ItemsetChunk) -> Block | None:
        """Return the distinct subsets that `chunk` lacks, or None if they exceed the memory."""
        splitter = self._create_splitter(chunk)

        def find_subsets(rows: range) -> Block:
            try:
                if self.options.correction != "none":
                    splitter.derive_all_rules(rows)
                splitter.select_rules(rows)
            except MissingSubsetsError as error:
                return error.subsets
            return self.empty_table.block

        blocks, free_bytes = [], self.memory // 2 - get_block_bytes(chunk.block)
        for block in self._map_ranges(find_subsets, chunk):
            blocks.append(block)
            free_bytes -= get_block_bytes(block)
            if free_bytes < 0 and len(block.weights):
                return None
        return merge_duplicate_rows(concatenate_blocks(blocks))

    def _map_ranges[T](self, function: Callable[[range], T], chunk: ItemsetChunk) -> Iterator[T]:
        """Apply `function` to consecutive ranges of itemsets, shortening those that overflow."""
        start, size = 0, ITEMSETS_PER_TASK
        while start < chunk.itemset_count:
            rows = range(start, min(start + size, chunk.itemset_count))
            try:
                output = function(rows)
            except RangeOverflowError:
                if len(rows) == 1:
                    raise self._create_memory_error(chunk.block, start) from None
                size = -(-len(rows) // 4)
                continue
            yield output
            start, size = rows.stop, min(size + size // 8 + 1, ITEMSETS_PER_TASK)

    def _create_memory_error(self, block: Block, row_index: int) -> LimitError:
        length = block.offsets[row_index + 1] - block.offsets[row_index]
        return LimitError(
            f"the rules of one itemset of {length} items need more subsets than fit in "
            f"memory={self.memory >> 20}MB; lower max_consequent or max_length, or raise "
            "min_confidence or memory"
        )


def get_block_bytes(block: Block) -> int:
    """Return the size of a block's arrays."""
    return sum(array.nbytes for array in block)


def split_block(block: Block, row_count: int, part_count: int) -> Iterator[Block]:
    """Yield the first `row_count` rows as up to `part_count` non-empty blocks of equal length."""
    bounds = dict.fromkeys(index * row_count // part_count for index in range(part_count + 1))
    return (take_rows(block, np.arange(start, stop)) for start, stop in pairwise(bounds))


def build_chunks(chunk_bytes: int, blocks: Iterable[Block]) -> Iterator[ItemsetChunk]:
    """Regroup itemsets into chunks of about `chunk_bytes`.

    The order is preserved, because neighbours in a depth-first order share most of their subsets.
    """
    buffered: list[Block] = []
    buffered_bytes = 0
    for block in blocks:
        part_count = -(-get_block_bytes(block) // chunk_bytes)
        for part in split_block(block, len(block.weights), part_count):
            if buffered and buffered_bytes + get_block_bytes(part) > chunk_bytes:
                yield _create_chunk(buffered)
                buffered, buffered_bytes = [], 0
            buffered.append(part)
            buffered_bytes += get_block_bytes(part)
    if buffered:
        yield _create_chunk(buffered)


def _create_chunk(blocks: list[Block]) -> ItemsetChunk:
    block = concatenate_blocks(blocks)
    return ItemsetChunk(block, len(block.weights))
