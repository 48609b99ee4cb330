"""Association rules, indexed to find the best items for a basket."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dmspark.columns.arrays import combine_chunks, to_arrow, to_numpy
from dmspark.columns.lookup import find_label_codes
from dmspark.mining.core.tries import build_trie
from dmspark.rules.itemset_table import encode_label_lists
from dmspark_kernels.arrays import Indices, lengths_to_offsets
from dmspark_kernels.block import Block
from dmspark_kernels.rules.matching import (
    RecommendationArrays,
    build_itemset_index,
    collect_row_values,
    select_recommendations,
)
from dmspark_kernels.trie import SymbolStrings, Trie


class RecommendationIndex:
    """The candidates, one per rule and consequent item, numbered from the best.

    Ties are broken by rule length and then by label, so the row order of the rules has no effect.

    Attributes:
        labels: The labels of the rules, in ascending order.
        rule_indices: The row of each candidate's rule.
        item_codes: The index in `labels` of each candidate's item.
        find_candidates: A `MatchFunction` that returns the best `top` candidates for each row.
    """

    def __init__(
        self,
        rules: pa.Table,
        sort_keys: list[tuple[str, str]],
        top: int | None,
        excluded_items: Sequence[str] = (),
    ) -> None:
        sides = [*rules["antecedent"].chunks, *rules["consequent"].chunks]
        block, self.labels = encode_label_lists(pa.chunked_array(sides, rules["antecedent"].type))
        symbols, split = block.codes.astype(np.int64), block.offsets[len(rules)]
        antecedents = SymbolStrings(block.offsets[: len(rules) + 1], symbols[:split])
        consequents = SymbolStrings(block.offsets[len(rules) :] - split, symbols[split:])
        antecedent_trie, antecedent_nodes = build_trie(antecedents)
        _, consequent_nodes = build_trie(consequents)

        consequent_lengths = np.diff(consequents.offsets)
        rule_indices = np.repeat(np.arange(len(rules)), consequent_lengths)
        item_codes = block.codes[split:]
        tie_breakers = [
            (np.diff(antecedents.offsets) + consequent_lengths)[rule_indices],
            item_codes,
            antecedent_nodes[rule_indices],
            consequent_nodes[rule_indices],
        ]
        order = _sort_candidates(rules, rule_indices, sort_keys, tie_breakers)
        order = order[~np.isin(item_codes[order], find_label_codes(excluded_items, self.labels))]
        self.rule_indices, self.item_codes = rule_indices[order], item_codes[order]

        nodes = antecedent_nodes[self.rule_indices]
        offsets = lengths_to_offsets(np.bincount(nodes, minlength=len(antecedent_trie.lengths)))
        arrays = RecommendationArrays(self.item_codes, offsets, np.argsort(nodes, kind="stable"))
        label_count = len(self.labels)
        max_items = int(min(top or label_count, label_count))
        self.find_candidates = partial(
            _find_candidates, antecedent_trie, label_count, arrays, max_items
        )


def _sort_candidates(
    rules: pa.Table,
    rule_indices: Indices,
    sort_keys: list[tuple[str, str]],
    tie_breakers: list[np.ndarray],
) -> Indices:
    columns = {
        name: combine_chunks(rules[name]).take(to_arrow(rule_indices)) for name, _ in sort_keys
    }
    tie_columns = {f"tie_{index}": to_arrow(values) for index, values in enumerate(tie_breakers)}
    all_keys = sort_keys + [(name, "ascending") for name in tie_columns]
    return to_numpy(pc.sort_indices(pa.table(columns | tie_columns), all_keys)).view(np.int64)


def _find_candidates(
    antecedents: Trie, label_count: int, arrays: RecommendationArrays, max_items: int, block: Block
) -> tuple[Indices, Indices]:
    itemset_index = build_itemset_index(antecedents, label_count)
    select_items = partial(select_recommendations, itemset_index, arrays, max_items)
    return collect_row_values(select_items, block)
