"""The best split of each tree node, from its histogram by item and class."""

import math
from typing import NamedTuple

import numpy as np

from dmspark_kernels.arrays import Codes, Counts, Flags, Indices, Offsets
from dmspark_kernels.bits import unsigned
from dmspark_kernels.jit import inlined, kernel
from dmspark_kernels.learn.rows import FloatArray
from dmspark_kernels.sorting import sort_by_key

GINI, ENTROPY, GAIN_RATIO, ERROR = range(4)
CRITERIA = {"gini": GINI, "entropy": ENTROPY, "gain_ratio": GAIN_RATIO, "error": ERROR}
#: Gains that differ by less than this are equal, and the earlier split wins.
GAIN_TOLERANCE = 1e-12
#: Gain ratio does not penalise a split on a column with up to this many categories. Its few subsets
#: gain little by chance, and an interaction of such columns needs a first split that gains nothing.
MAX_UNPENALIZED_CATEGORIES = 8
#: Row indices of `SplitWorkspace.class_counts`.
NODE, LEFT, RIGHT = range(3)


class SplitSearch(NamedTuple):
    """The parameters of the search. `class_weights` multiplies the count of each class."""

    item_offsets: Offsets
    is_categorical: Flags
    class_weights: FloatArray
    criterion: int
    is_multiway: bool
    min_leaf: int
    min_gain: float


class NodeSplits(NamedTuple):
    """The split of each node, whose `attribute` is -1 if it has none.

    `branches[node, bin]` is -1 for an empty bin. `test_bits` is the description length of the test,
    given its attribute.
    """

    attribute: Codes
    branches: Codes
    test_bits: FloatArray


class SplitWorkspace(NamedTuple):
    """Scratch arrays: class counts of the node and of both sides of a cut, and four by item."""

    class_counts: Counts
    item_counts: Counts
    item_order: Indices
    item_values: FloatArray
    item_branches: Codes


@inlined
def _compute_impurity(counts: Counts, row: int, class_weights: FloatArray, criterion: int) -> float:
    """Return the impurity of the class counts `counts[row]`, multiplied by their total weight."""
    total = purity = 0.0
    for label in range(len(class_weights)):
        weight = counts[row, label] * class_weights[label]
        total += weight
        if criterion == GINI:
            purity += weight * weight
        elif criterion == ERROR:
            purity = max(purity, weight)
        elif weight > 0:
            purity += weight * math.log2(weight)
    if total <= 0:
        return 0.0
    if criterion == GINI:
        return total - purity / total
    return (total if criterion == ERROR else total * math.log2(total)) - purity


@inlined
def _compute_subset_bits(category_count: int, present_count: int, subset_size: int) -> float:
    """Return the bits that identify a subset of the categories present in a node.

    They encode the subset's size and then its members, less one bit because the complement gives
    the same split.
    """
    log_subset_count = (
        math.lgamma(present_count + 1)
        - math.lgamma(subset_size + 1)
        - math.lgamma(present_count - subset_size + 1)
    )
    return max(math.log2(max(category_count - 1, 1)) + log_subset_count / math.log(2) - 1, 0.0)


@kernel
def _find_best_cut(
    search: SplitSearch,
    histogram: Counts,
    attribute: int,
    items: Indices,
    class_counts: Counts,
    bit_penalty: float,
) -> tuple[float, int, int]:
    """Cut the ordered `items` in two, trying the missing values on both sides.

    Return the remaining impurity plus `bit_penalty` for each bit that identifies the subset, the
    number of items in branch 0, and the branch of the missing values.
    """
    class_weights, criterion = search.class_weights, search.criterion
    missing_item = search.item_offsets[attribute]
    category_count = search.item_offsets[attribute + 1] - missing_item - 1
    row_count = missing_count = 0
    for label in range(len(class_weights)):
        row_count += class_counts[NODE, label]
        missing_count += histogram[missing_item, label]
    best_impurity, best_size, best_branch = math.inf, 0, 0
    for branch in range(2 if missing_count else 1):
        left_count = missing_count * (1 - branch)
        for label in range(len(class_weights)):
            class_counts[LEFT, label] = histogram[missing_item, label] * (1 - branch)
        for i in range(len(items)):
            for label in range(len(class_weights)):
                count = histogram[unsigned(items[i]), label]
                left_count += count
                class_counts[LEFT, label] += count
                class_counts[RIGHT, label] = class_counts[NODE, label] - class_counts[LEFT, label]
            if min(left_count, row_count - left_count) >= search.min_leaf:
                impurity = _compute_impurity(class_counts, LEFT, class_weights, criterion)
                impurity += _compute_impurity(class_counts, RIGHT, class_weights, criterion)
                if bit_penalty:
                    impurity += bit_penalty * _compute_subset_bits(
                        category_count, len(items), i + 1
                    )
                if impurity < best_impurity - GAIN_TOLERANCE * row_count:
                    best_impurity, best_size, best_branch = impurity, i + 1, branch
    return best_impurity, best_size, best_branch


@inlined
def _evaluate_multiway_split(
    search: SplitSearch,
    histogram: Counts,
    missing_item: int,
    items: Indices,
    workspace: SplitWorkspace,
) -> tuple[float, int]:
    """Return the impurity left by a branch for each item, and the best branch for missing values.

    Only two of the branches must reach `min_leaf`, so a rare category does not forbid the split.
    """
    class_weights, criterion = search.class_weights, search.criterion
    merged_counts = workspace.class_counts
    total, min_increase, missing_branch, large_branch_count = 0.0, math.inf, 0, 0
    for i in range(len(items)):
        for label in range(len(class_weights)):
            merged_counts[LEFT, label] = histogram[items[i], label] + histogram[missing_item, label]
        impurity = _compute_impurity(histogram, items[i], class_weights, criterion)
        increase = _compute_impurity(merged_counts, LEFT, class_weights, criterion) - impurity
        total += impurity
        large_branch_count += workspace.item_counts[items[i]] >= search.min_leaf
        if increase < min_increase:
            min_increase, missing_branch = increase, i
    return (total + min_increase if large_branch_count >= 2 else math.inf), missing_branch


@inlined
def _list_present_items(histogram: Counts, start: int, end: int, workspace: SplitWorkspace) -> int:
    """Write an attribute's non-empty, non-missing items to `item_order`, and return their count."""
    present_count = 0
    for item in range(start, end):
        row_count = 0
        for label in range(histogram.shape[1]):
            row_count += histogram[unsigned(item), label]
        workspace.item_counts[unsigned(item)] = row_count
        workspace.item_branches[unsigned(item)] = -1
        workspace.item_order[unsigned(present_count)] = item
        present_count += (row_count > 0) & (item > start)
    return present_count


@kernel
def _find_attribute_split(
    search: SplitSearch,
    histogram: Counts,
    attribute: int,
    workspace: SplitWorkspace,
    bit_penalty: float,
) -> tuple[float, float]:
    """Write an attribute's best split to `workspace.item_branches`.

    Return the remaining impurity plus `bit_penalty` for each bit of the test, and those bits. The
    penalty offsets what the best of many thresholds or subsets gains by chance.
    """
    class_counts, item_counts, item_order, class_fractions, branches = workspace
    missing_item, end = search.item_offsets[attribute], search.item_offsets[attribute + 1]
    class_count, category_count = histogram.shape[1], end - missing_item - 1
    items = item_order[: _list_present_items(histogram, missing_item, end, workspace)]
    is_categorical = search.is_categorical[attribute]
    if is_categorical and category_count <= MAX_UNPENALIZED_CATEGORIES:
        bit_penalty = 0.0
    best_impurity, missing_branch, test_bits = math.inf, 0, 0.0
    if is_categorical and search.is_multiway and len(items) > 1:
        best_impurity, missing_branch = _evaluate_multiway_split(
            search, histogram, missing_item, items, workspace
        )
        test_bits = math.log2(category_count - 1) + (len(items) - 2) * (class_count - 1)
        best_impurity += bit_penalty * test_bits
        for i in range(len(items)):
            branches[items[i]] = i
    else:
        # With two classes, the best subset is a cut in the order of either class's fraction.
        for label in range(class_count if is_categorical and class_count > 2 else 1):
            if is_categorical:
                if class_count > 2 and not class_counts[NODE, label]:
                    continue
                for item in items:
                    class_fractions[item] = histogram[item, label] / item_counts[item]
                sort_by_key(items, class_fractions)
            impurity, left_size, branch = _find_best_cut(
                search, histogram, attribute, items, class_counts, bit_penalty * is_categorical
            )
            if impurity < best_impurity:
                best_impurity, missing_branch = impurity, branch
                if is_categorical:
                    test_bits = _compute_subset_bits(category_count, len(items), left_size)
                for i in range(len(items)):
                    branches[unsigned(items[i])] = i >= left_size
    if not is_categorical and len(items) > 2:
        test_bits = math.log2(len(items) - 1)
        best_impurity += bit_penalty * test_bits
    if item_counts[missing_item]:
        branches[missing_item] = missing_branch
    return best_impurity, test_bits


@inlined
def _compute_split_information(
    search: SplitSearch,
    histogram: Counts,
    attribute: int,
    workspace: SplitWorkspace,
    node_weight: float,
) -> float:
    """Return the entropy of the branch weights of an attribute's split."""
    start, end = search.item_offsets[attribute], search.item_offsets[attribute + 1]
    branches, branch_weights = workspace.item_branches, workspace.item_values
    for branch in range(end - start):
        branch_weights[branch] = 0.0
    for item in range(start, end):
        if branches[item] >= 0:
            for label in range(len(search.class_weights)):
                weight = histogram[item, label] * search.class_weights[label]
                branch_weights[branches[item]] += weight
    information = 0.0
    for branch in range(end - start):
        if branch_weights[branch] > 0:
            fraction = branch_weights[branch] / node_weight
            information -= fraction * math.log2(fraction)
    return information


@inlined
def _select_attribute(
    search: SplitSearch,
    histogram: Counts,
    gains: FloatArray,
    workspace: SplitWorkspace,
    node_weight: float,
) -> int:
    """Return the attribute with the best split, or -1.

    Gain ratio favours unbalanced splits, so it chooses among those of at least average gain.
    """
    uses_ratio = search.criterion == GAIN_RATIO
    total_gain, eligible_count = 0.0, 0
    for attribute in range(len(gains)):
        if gains[attribute] >= search.min_gain - GAIN_TOLERANCE:
            total_gain += gains[attribute]
            eligible_count += 1
    min_gain = total_gain / eligible_count if uses_ratio and eligible_count else search.min_gain
    best_score, best_attribute = -math.inf, -1
    for attribute in range(len(gains)):
        score = gains[attribute]
        if score >= min_gain - GAIN_TOLERANCE:
            if uses_ratio:
                score /= _compute_split_information(
                    search, histogram, attribute, workspace, node_weight
                )
            if score > best_score + GAIN_TOLERANCE:
                best_score, best_attribute = score, attribute
    return best_attribute


@kernel
def choose_splits(search: SplitSearch, histograms: Counts, out: NodeSplits) -> None:
    """Choose each node's split from `histograms[node, item, label]`.

    `out.branches` must be filled with -1.
    """
    item_offsets, class_weights = search.item_offsets, search.class_weights
    item_count, attribute_count = item_offsets[-1], len(item_offsets) - 1
    workspace = SplitWorkspace(
        np.empty((3, len(class_weights)), np.int64),
        np.empty(item_count, np.int64),
        np.empty(item_count, np.int64),
        np.empty(item_count, np.float64),
        np.empty(item_count, np.int32),
    )
    class_counts = workspace.class_counts
    gains, test_bits = np.empty(attribute_count, np.float64), np.empty(attribute_count, np.float64)
    for node in range(len(histograms)):
        histogram, node_weight, row_count = histograms[node], 0.0, 0
        for label in range(len(class_weights)):
            class_counts[NODE, label] = 0
            for item in range(item_offsets[1]):
                class_counts[NODE, label] += histogram[item, label]
            row_count += class_counts[NODE, label]
            node_weight += class_counts[NODE, label] * class_weights[label]
        node_impurity = _compute_impurity(class_counts, NODE, class_weights, search.criterion)
        bit_penalty = node_weight / row_count if search.criterion == GAIN_RATIO else 0.0
        for attribute in range(attribute_count):
            impurity, test_bits[attribute] = _find_attribute_split(
                search, histogram, attribute, workspace, bit_penalty
            )
            gains[attribute] = (node_impurity - impurity) / node_weight
        selected = _select_attribute(search, histogram, gains, workspace, node_weight)
        out.attribute[node] = selected
        if selected >= 0:
            out.test_bits[node] = test_bits[selected]
            for item in range(item_offsets[selected], item_offsets[selected + 1]):
                out.branches[node, item - item_offsets[selected]] = workspace.item_branches[item]
