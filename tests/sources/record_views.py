"""Plain Python views of the readers' output, to compare with expected records."""

from collections import Counter
from dataclasses import fields
from itertools import groupby, pairwise

from dmspark.engine import ExecutionOptions
from dmspark.sources.baskets import BasketOptions, read_baskets
from dmspark.sources.options import ReadOptions
from dmspark.sources.sequences import SequenceOptions, read_sequences
from dmspark.sources.trees import TreeOptions, read_trees
from dmspark.sources.trees.brackets import format_tree

READERS = {
    "baskets": (BasketOptions, read_baskets),
    "sequences": (SequenceOptions, lambda *arguments: read_sequences(*arguments)[0]),
    "trees": (TreeOptions, read_trees),
}


def build_option_groups(record_type, options):
    """Return the execution, read and record options for keyword `options`."""
    remaining = dict(options)
    groups = [
        group(**{f.name: remaining.pop(f.name) for f in fields(group) if f.name in remaining})
        for group in (ExecutionOptions, ReadOptions, READERS[record_type][0])
    ]
    assert not remaining
    return groups


def read_batches(record_type, data, keys=False, **options):
    execution_options, read_options, record_options = build_option_groups(record_type, options)
    with execution_options.create_engine(data) as engine:
        return READERS[record_type][1](engine, data, read_options, record_options, keys).collect()


def list_records(record_type, data, **options):
    """Return `(key, labels, marks, weight)` for each record, in key order."""
    records = []
    for batch in read_batches(record_type, data, keys=True, **options):
        labels, marks = batch.labels.to_pylist(), batch.marks.tolist()
        rows = zip(
            batch.keys.to_pylist(), pairwise(batch.offsets), batch.get_weights(), strict=True
        )
        records += [
            (tuple(key.values()), labels[start:end], marks[start:end], int(weight))
            for key, (start, end), weight in rows
        ]
    return sorted(records, key=lambda record: record[0])


def to_multiset(baskets):
    return Counter(map(frozenset, baskets))


def count_baskets(data, **options):
    """Return the total weight of each distinct basket."""
    counts = Counter()
    for batch in read_batches("baskets", data, **options):
        labels = batch.labels.to_pylist()
        for (start, end), weight in zip(pairwise(batch.offsets), batch.get_weights(), strict=True):
            counts[frozenset(labels[start:end]) - {None}] += int(weight)
    return counts


def list_sequences(data, **options):
    """Return each sequence as text such as "a bc": events of sorted labels, in key order."""
    return [
        " ".join(
            "".join(sorted(label for _, label in event if label is not None))
            for _, event in groupby(zip(marks, labels, strict=True), key=lambda pair: pair[0])
        )
        for _, labels, marks, _ in list_records("sequences", data, **options)
    ]


def list_trees(data, **options):
    """Return each tree in bracket notation, in key order."""
    records = list_records("trees", data, **options)
    return [format_tree(labels, depths) for _, labels, depths, _ in records]


def count_dropped(record_type, data, **options):
    batches = read_batches(record_type, data, **options)
    return sum((Counter(batch.dropped) for batch in batches), Counter())
