"""Reference implementations of sequential patterns and rules, by brute force.

A record is a list of (time, set of labels) with ascending times. A pattern is a tuple of sorted
tuples.
"""

import math
from fractions import Fraction
from functools import cache


def time_by_position(events):
    """Return a record whose times are the positions of its events."""
    return [(position, set(event)) for position, event in enumerate(events)]


def contains_pattern(record, pattern, min_gap=0, max_gap=math.inf, max_span=math.inf):
    """Try every assignment of the pattern's events to the record's."""

    @cache
    def can_match(pattern_index, event_index, start_time):
        time, labels = record[event_index]
        if not set(pattern[pattern_index]) <= labels or time - start_time > max_span:
            return False
        return pattern_index + 1 == len(pattern) or any(
            min_gap <= record[next_index][0] - time <= max_gap
            and can_match(pattern_index + 1, next_index, start_time)
            for next_index in range(event_index + 1, len(record))
        )

    return any(can_match(0, index, time) for index, (time, _) in enumerate(record))


def count_items(pattern):
    return sum(map(len, pattern))


def mine_sequences(records, min_count, max_length=math.inf, **gaps):
    """Return every frequent pattern with its count; the prefixes of one are frequent too."""
    labels = sorted({label for record in records for _, event in record for label in event})
    counts = {}
    candidates = [((label,),) for label in labels]
    while candidates:
        pattern = candidates.pop()
        count = sum(contains_pattern(record, pattern, **gaps) for record in records)
        if count < min_count:
            continue
        counts[pattern] = count
        for label in labels if count_items(pattern) < max_length else []:
            candidates.append((*pattern, (label,)))
            if label > pattern[-1][-1]:
                candidates.append((*pattern[:-1], (*pattern[-1], label)))
    return counts


def filter_by_kind(counts, kind):
    """Return all, the closed or the maximal patterns of `counts`."""

    def is_subsumed_by(inner, outer):
        return (
            count_items(outer) > count_items(inner)
            and (kind == "maximal" or counts[outer] == counts[inner])
            and contains_pattern(time_by_position(outer), inner)
        )

    return {
        inner: count
        for inner, count in counts.items()
        if kind == "all" or not any(is_subsumed_by(inner, outer) for outer in counts)
    }


def filter_by_labels(counts, starts_with=(), ends_with=(), contains=()):
    return {
        pattern: count
        for pattern, count in counts.items()
        if (not starts_with or set(starts_with) & set(pattern[0]))
        and (not ends_with or set(ends_with) & set(pattern[-1]))
        and set(contains) <= set().union(*pattern)
    }


def count_exposure(record, antecedent, consequent, **gaps):
    """Count the events at which `consequent` would complete the rule, until one contains it."""
    marker, exposure = object(), 0
    for index, (time, labels) in enumerate(record):
        if contains_pattern([*record[:index], (time, {marker})], (*antecedent, (marker,)), **gaps):
            exposure += 1
            if set(consequent) <= labels:
                break
    return exposure


def compute_expected_count(records, antecedent, consequent, **gaps):
    events = [labels for record in records for _, labels in record]
    event_rate = Fraction(sum(set(consequent) <= labels for labels in events), len(events))
    exposure = sum(count_exposure(record, antecedent, consequent, **gaps) for record in records)
    antecedent_count = sum(contains_pattern(record, antecedent, **gaps) for record in records)
    return min(event_rate * exposure, antecedent_count)


def derive_rules(records, counts, min_confidence, **gaps):
    """Map (antecedent, consequent) to (count, confidence, lift), given all frequent patterns."""
    return {
        (pattern[:-1], pattern[-1]): (
            count,
            count / counts[pattern[:-1]],
            float(count / compute_expected_count(records, pattern[:-1], pattern[-1], **gaps)),
        )
        for pattern, count in counts.items()
        if len(pattern) > 1 and count >= min_confidence * counts[pattern[:-1]]
    }


def parse_sequences(*lines):
    """Parse text with one word per event and one letter per label, such as "ab c"."""
    return [[list(event) for event in line.split()] for line in lines]


def get_sequence_counts(result):
    """Return a result in the form of `mine_sequences`."""
    rows = result.to_arrow().to_pylist()
    counts = {tuple(map(tuple, row["sequence"])): row["count"] for row in rows}
    assert len(counts) == len(rows)
    return counts
