"""Projections: the occurrences of a tree pattern and of its extensions.

A pattern grows by a new last child of a node on its rightmost path. Embeddings are never
enumerated. For each *level* of that path the projection stores

- the *hosts*: the data nodes to which some embedding maps this pattern node;
- the *sites*: the data nodes that can be its new last child, if their label is frequent there;
- the *extensions*: those labels, each with a bucket of its sites.

An extension's sites are a subset of its parent's, so projections shrink as patterns grow. They are
stored on stacks, with a pattern's deepest level first.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dmspark_kernels.arrays import Codes
from dmspark_kernels.bits import prefetch, unsigned
from dmspark_kernels.jit import inlined
from dmspark_kernels.subtrees.forest import ForestIndex
from dmspark_kernels.trie import make_symbol

#: A large forest is not in cache, so its nodes are prefetched this many iterations early.
PREFETCH_DISTANCE = 12


def _make_record_dtype(int32_names: str, int64_names: str = "") -> np.dtype[Any]:
    fields = [(name, np.int64) for name in int64_names.split()]
    return np.dtype(fields + [(name, np.int32) for name in int32_names.split()], align=True)


#: The pattern node's last child can be at `start` at the earliest, and a new child at `after`.
#: `parent_host` is the host one level up, and `sites[first:stop]` belong to this host. A host of an
#: embedded pattern may be nested in another, whose sites include its own; `parent_host` is then the
#: outermost.
HOST_DTYPE = _make_record_dtype("node end row start after parent_host first stop")
#: The tops of the three stacks, including this level.
LEVEL_DTYPE = _make_record_dtype("hosts sites extensions")
#: `buckets[first:stop]` are its sites and, once it is complete, `out[begin:end]` its descendants.
#: `is_ambiguous` is set if a site may have several hosts. `equivalent` is an extension with the
#: same descendants, or -1. `source` is the extension that results from deleting the previous node,
#: or -1, and `super_count` the highest known count of an extension with this one as its source.
EXTENSION_DTYPE = _make_record_dtype(
    "level first stop is_ambiguous equivalent source", "symbol count begin end super_count"
)
#: Statistics of one label's sites at the level being gathered.
COUNTER_DTYPE = _make_record_dtype("row size is_ambiguous source extension", "count")


class SubtreeWorkspace(NamedTuple):
    """Stacks of one search thread. `counters` and `seen_labels` have shape (label_count,)."""

    hosts: NDArray[Any]
    sites: NDArray[Any]
    buckets: Codes
    extensions: NDArray[Any]
    levels: NDArray[Any]
    counters: NDArray[Any]
    seen_labels: Codes


@inlined
def push_child_level(
    forest: ForestIndex, workspace: SubtreeWorkspace, extension: Any, from_forest: bool, level: int
) -> None:
    """Push a new deepest level, whose hosts are the sites of `extension`.

    The hosts' site ranges refer to `forest.child_sites` if `from_forest`, else to the site stack.
    """
    hosts = workspace.hosts
    top = workspace.levels[level - 1]["hosts"]
    covered_end = 0
    for i in range(unsigned(extension["first"]), unsigned(extension["stop"])):
        prefetch_index = workspace.buckets[
            min(i + unsigned(PREFETCH_DISTANCE), unsigned(extension["stop"] - 1))
        ]
        prefetch(forest.nodes, workspace.sites[unsigned(prefetch_index)]["node"])
        site_index = workspace.buckets[i]
        site = workspace.sites[unsigned(site_index)]
        node = forest.nodes[unsigned(site["node"])]
        # Nothing can follow such a nested host, and the outer host covers its descendants.
        if site["node"] < covered_end and node["ends_tree"] and not forest.induced:
            continue
        host = hosts[unsigned(top)]
        host["node"] = site["node"]
        host["after"] = site["node"] + 1
        host["parent_host"] = site["host"]
        if from_forest:
            host["end"], host["row"] = node["end"], node["row"]
            host["first"], host["stop"] = node["first"], node["stop"]
        else:
            parent_host = hosts[unsigned(site["host"])]
            host["end"], host["row"] = site["end"], parent_host["row"]
            host["first"], host["stop"] = site_index + 1, parent_host["stop"]
        covered_end = max(covered_end, host["end"])
        top += 1
    workspace.levels[level]["hosts"] = top


@inlined
def push_ancestor_level(
    forest: ForestIndex,
    workspace: SubtreeWorkspace,
    old_level: int,
    has_new_child: bool,
    level: int,
) -> None:
    """Push the hosts of the parent's `old_level` that contain a host of the level just pushed.

    That level is a new child of this one if `has_new_child`, and otherwise its existing last child.
    """
    hosts = workspace.hosts
    lower, limit = workspace.levels[level - 2]["hosts"], workspace.levels[level - 1]["hosts"]
    old_limit = workspace.levels[old_level]["hosts"]
    top = limit
    while lower < limit:
        upper = hosts[unsigned(lower)]["parent_host"]
        covered_end = hosts[unsigned(upper)]["end"]
        stop = lower
        while stop < limit and hosts[unsigned(stop)]["parent_host"] == upper:
            hosts[unsigned(stop)]["parent_host"] = top
            stop += 1
        # Of two nested hosts the inner starts later, so both cursors only advance.
        earliest = lower
        while True:
            source = hosts[unsigned(upper)]
            start = source["after"] if has_new_child else source["start"]
            while lower < stop and hosts[unsigned(lower)]["node"] < start:
                lower += 1
            if lower == stop:
                break
            earliest = max(earliest, lower)
            while (
                earliest + 1 < stop
                and hosts[unsigned(earliest + 1)]["node"] < hosts[unsigned(earliest)]["end"]
            ):
                earliest += 1
            if hosts[unsigned(earliest)]["end"] <= source["end"]:
                host = hosts[unsigned(top)]
                host["node"] = source["node"]
                host["end"] = source["end"]
                host["parent_host"] = source["parent_host"]
                host["start"], host["after"] = start, hosts[unsigned(earliest)]["end"]
                host["row"] = source["row"]
                host["first"] = source["first"]
                host["stop"] = source["stop"]
                top += 1
            upper += 1
            if (
                forest.induced
                or upper == old_limit
                or hosts[unsigned(upper)]["node"] >= covered_end
            ):
                break
        lower = stop
    workspace.levels[level]["hosts"] = top


@inlined
def gather_sites(
    forest: ForestIndex, workspace: SubtreeWorkspace, source: NDArray[Any], level: int
) -> int:
    """Push the sites in `source` that the hosts of `level` allow; return their distinct labels."""
    hosts, sites = workspace.hosts, workspace.sites
    limit = workspace.levels[level]["hosts"]
    top = workspace.levels[level - 1]["sites"]
    seen_count = covered_end = 0
    for host_index in range(workspace.levels[level - 1]["hosts"], limit):
        prefetch_index = hosts[unsigned(min(host_index + PREFETCH_DISTANCE, limit - 1))]["first"]
        prefetch(source, prefetch_index)
        prefetch(source, prefetch_index + 3)
        host = hosts[unsigned(host_index)]
        first, stop, after, end = host["first"], host["stop"], host["after"], host["end"]
        host["first"] = host["stop"] = 0
        if host["node"] < covered_end:
            continue
        covered_end = 0 if forest.induced else end
        is_ambiguous = (
            host_index + 1 < limit and hosts[unsigned(host_index + 1)]["node"] < covered_end
        )
        row, weight = host["row"], forest.weights[unsigned(host["row"])]
        for i in range(unsigned(first), unsigned(stop)):
            position, code = source[i]["node"], source[i]["code"]
            if position >= end:
                break
            if position < after:
                continue
            counter = workspace.counters[unsigned(code)]
            if counter["size"] == 0:
                workspace.seen_labels[unsigned(seen_count)] = code
                counter["row"], counter["source"] = -1, source[i]["extension"]
                counter["count"] = counter["is_ambiguous"] = 0
                seen_count += 1
            counter["count"] += weight * (counter["row"] != row)
            counter["row"] = row
            counter["size"] += 1
            counter["is_ambiguous"] |= is_ambiguous
            site = sites[unsigned(top)]
            site["node"], site["code"], site["end"] = position, code, source[i]["end"]
            site["host"] = host_index
            top += 1
    workspace.levels[level]["sites"] = top
    return seen_count


@inlined
def list_extensions(
    workspace: SubtreeWorkspace, seen_count: int, min_count: int, level: int, depth: int
) -> None:
    """Push the frequent labels of a gathered level, with empty buckets, and reset the counters.

    An extension that retains every site and host of the same extension of the parent pattern has
    the same descendants, and is marked `equivalent` to it.
    """
    extensions = workspace.extensions
    top, bucket = workspace.levels[level - 1]["extensions"], workspace.levels[level - 1]["sites"]
    for i in range(seen_count):
        counter = workspace.counters[unsigned(workspace.seen_labels[unsigned(i)])]
        counter["extension"] = -1
        if counter["count"] >= min_count:
            counter["extension"] = top
            extension = extensions[unsigned(top)]
            extension["symbol"] = make_symbol(workspace.seen_labels[unsigned(i)], depth)
            extension["level"] = level
            extension["count"] = counter["count"]
            extension["is_ambiguous"] = counter["is_ambiguous"]
            extension["first"] = extension["stop"] = bucket
            extension["equivalent"] = extension["end"] = -1
            extension["source"], extension["super_count"] = counter["source"], 0
            if counter["source"] >= 0:
                source = extensions[unsigned(counter["source"])]
                has_same_sites = (
                    source["symbol"] == extension["symbol"]
                    and source["stop"] - source["first"] == counter["size"]
                )
                if has_same_sites and not source["is_ambiguous"]:
                    extension["equivalent"] = counter["source"]
            bucket += counter["size"]
            top += 1
        counter["size"] = 0
    workspace.levels[level]["extensions"] = top


@inlined
def fill_buckets(workspace: SubtreeWorkspace, level: int) -> None:
    """Drop the sites of infrequent labels, and assign the rest to their hosts and extensions."""
    sites, tops, bases = workspace.sites, workspace.levels[level], workspace.levels[level - 1]
    top = bases["sites"]
    gathered_end = tops["sites"] if tops["extensions"] > bases["extensions"] else top
    for i in range(unsigned(top), unsigned(gathered_end)):
        extension_index = workspace.counters[unsigned(sites[i]["code"])]["extension"]
        if extension_index < 0:
            continue
        host = workspace.hosts[unsigned(sites[i]["host"])]
        extension = workspace.extensions[unsigned(extension_index)]
        sites[unsigned(top)] = sites[i]
        sites[unsigned(top)]["extension"] = extension_index
        host["first"] = host["first"] if host["stop"] else top
        host["stop"] = top + 1
        workspace.buckets[unsigned(extension["stop"])] = top
        extension["stop"] += 1
        top += 1
    tops["sites"] = top
