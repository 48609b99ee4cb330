"""Hash partitioning, and sorting rows by group and within groups."""

from dmspark_kernels.arrays import Codes, Hashes, Indices, Offsets
from dmspark_kernels.bits import mix_bits, unsigned
from dmspark_kernels.jit import kernel
from dmspark_kernels.sorting import sort_by_key


@kernel
def mix_words(words: Hashes, out: Hashes) -> None:
    for row in range(len(out)):
        out[row] = mix_bits(words[row])


@kernel
def assign_buckets(hashes: Hashes, bucket_count: int, out: Codes) -> None:
    """Map each hash uniformly to `range(bucket_count)`, by its high 32 bits."""
    for row in range(len(out)):
        out[row] = (hashes[row] >> unsigned(32)) * unsigned(bucket_count) >> unsigned(32)


@kernel
def sort_small_groups(offsets: Offsets, keys: Indices, max_rows: int, order: Indices) -> None:
    """Sort `order` by `keys`, in place, within each group of at most `max_rows` rows."""
    for group in range(len(offsets) - 1):
        if offsets[group + 1] - offsets[group] <= max_rows:
            sort_by_key(order[offsets[group] : offsets[group + 1]], keys)


@kernel
def counting_sort_rows(group_codes: Codes, offsets: Offsets, out: Indices) -> None:
    """Write the rows of group g, in input order, to `out[offsets[g]:offsets[g + 1]]`.

    `offsets` must be zeroed and have `group_count + 2` entries, of which the last is scratch.
    """
    for code in group_codes:
        offsets[unsigned(code + 2)] += 1
    for i in range(2, len(offsets)):
        offsets[i] += offsets[i - 1]
    for row in range(len(group_codes)):
        cursor = unsigned(group_codes[row] + 1)
        out[unsigned(offsets[cursor])] = row
        offsets[cursor] += 1
