"""Creation and reading of the input files of the engine tests."""

import sys

from pyspark import cloudpickle

import dmspark as dm

# Spark's Python workers cannot import the tests.
cloudpickle.register_pickle_by_value(sys.modules[__name__])


def write_files(directory, contents):
    """Write `{relative path: text}` below `directory`."""
    for name, text in contents.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)


def read_numbered_lines(file, stream, first_line):
    yield list(enumerate(stream.read().decode().splitlines(), first_line))


def scan_lines(listing):
    """Return the sorted `(line number, text)` of all files."""
    batches = listing.scan_streams(read_numbered_lines, by_lines=True).collect()
    return sorted(line for batch in batches for line in batch)


def count_values(data, column, **options):
    """Count the rows of each value of `column` with a cube. Values are converted to strings."""
    rows = dm.build_cube(data, dimensions=[column], measures=["count(*)"], **options).to_arrow()
    return {str(row[column]): row["count"] for row in rows.to_pylist() if not row["grouping_id"]}
