"""The protocols that a pattern family implements; plans and results depend on nothing else.

A `PatternFamily` carries the options of one job. Once the frequent labels are known, it builds a
`BoundFamily` of components, which are pickled to the workers. Label codes are indices into
the frequent labels, in ascending order of count, and a one-label pattern's symbol is its code.
A trie node is *hidden* if its count is 0: it exists only as a prefix of other nodes.
"""

from collections.abc import Callable
from typing import ClassVar, NamedTuple, Protocol

import numpy as np
import pyarrow as pa

from dmspark.mining.core.display_names import DisplayNames
from dmspark.mining.core.projection import PatternProjector
from dmspark_kernels.arrays import Codes, Counts, Indices, Offsets, Symbols
from dmspark_kernels.block import Block
from dmspark_kernels.search import SearchTask
from dmspark_kernels.trie import SymbolStrings, Trie, compute_parents, materialize_strings

#: Writes a task's patterns to the start of the output trie, and returns the node count, or
#: OUTPUT_OVERFLOW if the trie is too short. It must be thread-safe. It follows the protocol of
#: `dmspark_kernels.cursor`, so different tasks may emit the same prefix, as a hidden node.
type SearchFunction = Callable[[SearchTask, Trie], int]


class PatternCodec(Protocol):
    """Conversions between records, tries and result columns."""

    def encode_block(self, block: Block, code_map: Codes) -> Block:
        """Return a canonical copy of `block` with each code c replaced by `code_map[c]`.

        A label is dropped if c or `code_map[c]` is negative. Row indices are preserved, even for
        rows that become empty. Rows that no pattern can distinguish should become equal, because
        equal rows are merged.
        """

    def decode_patterns(self, patterns: Trie, labels: pa.Array) -> dict[str, pa.Array]:
        """Return the result's pattern columns, with one row per visible node, in trie order."""

    def materialize_patterns(self, patterns: Trie) -> SymbolStrings:
        """Return the visible patterns of a search, in the symbol order that candidates have."""
        nodes = np.flatnonzero(patterns.counts)
        return materialize_strings(compute_parents(patterns), patterns, nodes)

    def apply_label_constraints(self, patterns: Trie) -> Trie:
        """Hide the patterns that violate the family's own options, such as `contains`."""
        return patterns


class PatternSearch(Protocol):
    """The depth-first search, and the selection of closed and maximal patterns."""

    @property
    def finds_condensed(self) -> bool:
        """Whether the search supports CLOSED and MAXIMAL tasks; if not, it only receives ALL."""
        return False

    @property
    def rescans_records(self) -> bool:
        """Whether a CLOSED or MAXIMAL task reads a pattern's records again in order to test it."""
        return False

    @property
    def has_stable_order(self) -> bool:
        """Whether the tasks' outputs list the patterns in one order, wherever they were split."""
        return True

    @property
    def is_subsumption_local(self) -> bool:
        """Whether every subsumed pattern is subsumed by one that is a single label longer."""
        return True

    def prepare_search(self, block: Block, thread_count: int, is_shard: bool) -> SearchFunction:
        """Index a database for searching, on up to `thread_count` threads.

        In a conditional shard, a pattern is closed or maximal relative to the patterns that have
        no label with a lower code than its first.
        """

    def filter_condensed(self, frequent: Trie, kind: int) -> Trie:
        """Hide the patterns that are not CLOSED or MAXIMAL, given all frequent patterns."""


class TrieCounter(Protocol):
    """Counts one trie of candidates over the blocks of one partition."""

    def add_block(self, block: Block) -> None:
        """Add each row's weight to the count of every candidate that the row contains."""

    def get_counts(self) -> Counts:
        """Return one count per trie node; the counts of hidden nodes are undefined."""


class CandidateCounter(Protocol):
    """Candidate generation, support counting and matching."""

    @property
    def kernel_name(self) -> str:
        """The value of `stats.kernel`."""

    def compute_pair_offsets(self) -> Offsets:
        """Return offsets such that pairs with first code c use counters offsets[c]:offsets[c+1]."""

    def count_pairs(self, block: Block, start_code: int, stop_code: int, out: Counts) -> None:
        """Count the pairs whose first code is in `range(start_code, stop_code)`.

        `out[0]` is the first counter of `start_code`.
        """

    def decode_pair_symbols(self, first_codes: Indices, counter_indices: Indices) -> Symbols:
        """Return each pair's second symbol, given its counter index relative to its first code."""

    def generate_candidates(self, frequent: Trie, nodes: Indices) -> tuple[Indices, Symbols]:
        """Return the one-label extensions of `nodes`, as distinct (parent node, symbol) pairs.

        `frequent` has no hidden nodes, and its siblings ascend. `nodes` ascend and have at least
        two labels. A candidate may be omitted only if `frequent` lacks a pattern one label shorter
        that would be frequent if the candidate were.
        """

    def create_counter(self, candidates: Trie, memory_bytes: int) -> TrieCounter:
        """Create a counter for the visible nodes of `candidates`, whose siblings ascend."""

    def find_matches(self, candidates: Trie, block: Block) -> tuple[Indices, Indices]:
        """Return `(row_indices, nodes)` for each visible node that a row contains."""


class BoundFamily(NamedTuple):
    """The components of a family for one set of frequent labels.

    Checkpoints fingerprint its `repr`, so the components are dataclasses.
    """

    name: str
    label_count: int
    codec: PatternCodec
    search: PatternSearch
    counter: CandidateCounter
    #: Without it, a database that no worker can store needs the count plan.
    projector: PatternProjector | None = None


class PatternFamily(Protocol):
    """A kind of pattern, with the options of one job."""

    #: The plural noun for messages, and the key of the family's rates in a profile.
    name: ClassVar[str]
    #: The result column of labels, and the column of codes that the option `label` adds beside it.
    label_column: ClassVar[str]
    code_column: ClassVar[str]

    def bind_labels(
        self, labels: pa.Array, allow_pruning: bool = False, names: DisplayNames | None = None
    ) -> BoundFamily:
        """Build the components for `labels`, whose indices are the label codes.

        With `allow_pruning`, the search and the candidate generation may skip patterns that
        `apply_label_constraints` would hide. Options may refer to a label by its name in `names`.
        """

    def parse_patterns(self, table: pa.Table) -> tuple[SymbolStrings, pa.Array]:
        """Invert `decode_patterns`: return a result's patterns and the label of each code."""

    def split_labels(self, labels: pa.Array) -> list[pa.Array]:
        """Return the parts of composite `labels`, to which `exclude` refers, as parallel arrays."""
        return []
