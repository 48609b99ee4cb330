"""The weights by which a probe samples the extensions of a tree pattern.

Most of a search lies below few patterns, whose records share many further nodes. An extension can
grow by at most the sites that follow it in each of `min_count` records, so that number predicts
the size of its branch far better than its count does.
"""

from typing import Any

from dmspark_kernels.arrays import Counts
from dmspark_kernels.cursor import set_branch_weight
from dmspark_kernels.jit import inlined
from dmspark_kernels.search import SearchTask
from dmspark_kernels.subtrees.forest import ForestIndex
from dmspark_kernels.subtrees.projection import SubtreeWorkspace

#: The length of the histogram of following sites. Larger numbers share its last bin.
HISTOGRAM_BINS = 128


@inlined
def _count_following_sites(
    forest: ForestIndex, workspace: SubtreeWorkspace, site_index: int, level: int, levels_end: int
) -> int:
    """Return the number of sites after a site of `level`, in its host and the hosts above."""
    site = workspace.sites[site_index]
    host = workspace.hosts[site["host"]]
    site_count = host["stop"] - site_index - 1
    if forest.induced:
        site_count += site["end"] - site["node"] - 1
    for _ in range(level + 1, levels_end):
        host = workspace.hosts[host["parent_host"]]
        site_count += host["stop"] - host["first"]
    return site_count


@inlined
def weigh_extensions(
    forest: ForestIndex,
    workspace: SubtreeWorkspace,
    task: SearchTask,
    extensions: Any,
    levels_end: int,
    histogram: Counts,
) -> None:
    """Weigh `extensions`, the children of the pattern whose levels end before `levels_end`."""
    for position in range(len(extensions)):
        extension, last_row = extensions[position], -1
        for i in range(HISTOGRAM_BINS):
            histogram[i] = 0
        for site_index in workspace.buckets[extension["first"] : extension["stop"]]:
            row = workspace.hosts[workspace.sites[site_index]["host"]]["row"]
            if row != last_row:
                site_count = _count_following_sites(
                    forest, workspace, site_index, extension["level"], levels_end
                )
                histogram[min(site_count, HISTOGRAM_BINS - 1)] += forest.weights[row]
                last_row = row
        shared_count, record_count = HISTOGRAM_BINS, 0
        while record_count < task.min_count:
            shared_count -= 1
            record_count += histogram[shared_count]
        ratio = extension["count"] / task.min_count
        set_branch_weight(task.cursor, position, (1 + shared_count) * ratio ** (1 / 4))
