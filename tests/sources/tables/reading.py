"""Plain views of what the table readers return."""

from collections import Counter, defaultdict
from contextlib import contextmanager
from dataclasses import fields

from dmspark.engine import ExecutionOptions
from dmspark.sources.options import ReadOptions
from dmspark.sources.tables import open_table


@contextmanager
def open_test_table(data, expect=(), **options):
    """Open a table with a mix of read and execution options."""
    names = {field.name for field in fields(ExecutionOptions)} & options.keys()
    execution = ExecutionOptions(**{name: options.pop(name) for name in names})
    with execution.create_engine(data) as engine:
        yield open_table(engine, data, ReadOptions(**options), expect)


def collect_column(table, name, convert=None):
    def pair_with_positions(rows):
        return rows.positions, convert(rows) if convert else rows.batch[name]

    batches = table.read_rows([name]).map_batches(pair_with_positions).collect()
    values = {
        position: value
        for positions, column in batches
        for position, value in zip(positions.tolist(), column.to_pylist(), strict=True)
    }
    return [values[position] for position in sorted(values)]


def read_column(data, name, create_converter=None, **options):
    """Return a column in input order, converted by `create_converter(table, name)` if given."""
    with open_test_table(data, [name], **options) as table:
        return collect_column(table, name, create_converter and create_converter(table, name))


def read_columns(data, **options):
    with open_test_table(data, **options) as table:
        return {name: collect_column(table, name) for name in table.names}


def infer_column_type(data, name, **options):
    with open_test_table(data, [name], **options) as table:
        return table.infer_type(name)


def count_dropped_rows(data, **options):
    with open_test_table(data, **options) as table:
        batches = table.read_rows(table.names).collect()
    return dict(sum((Counter(rows.dropped) for rows in batches), Counter()))


def read_orders(data, **options):
    """Return the set of `product` values of each `order`, with orders as text."""
    orders = defaultdict(set)
    with open_test_table(data, ["order", "product"], **options) as table:
        for rows in table.read_rows(["order", "product"]).collect():
            for row in rows.batch.to_pylist():
                orders[str(row["order"])].add(row["product"])
    return dict(orders)


def write_file(directory, content, name="orders.csv"):
    path = directory / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path
