"""The base class of all results."""

import os
from functools import cached_property
from types import get_original_bases
from typing import IO, Any, ClassVar, Self, final, get_args

import numpy as np
import pyarrow as pa

from dmspark.columns.arrays import combine_chunks, to_arrow
from dmspark.columns.row_order import compute_row_order
from dmspark.engine.output.tables import LazyTable
from dmspark.engine.protocol import Dataset, Engine
from dmspark.errors import InputError
from dmspark.input_files import get_tracked_input_files, is_input_file
from dmspark.report import terminal
from dmspark.report.terminal import DisplayColumns
from dmspark.results.output import PathOrUri, detect_output_format, format_path, open_atomic_writer
from dmspark.results.schema import EmptySettings, StoredRecord
from dmspark.results.stats import Stats
from dmspark_kernels.arrays import Indices
lazy from dmspark.engine.spark.conversion import create_spark_frame
lazy from dmspark.engine.spark.session import start_session
lazy from dmspark.report import figures, markup
lazy from dmspark.results import storage, text_formats

OUTPUT_EXTENSIONS = [".parquet", ".csv", ".jsonl", ".html"]
MAX_REPORT_ROWS = 10_000
TAKE_BATCH_ROWS = 1 << 18
SCAN_BATCH_ROWS = 1 << 16


class Result[Settings: StoredRecord = Any]:
    """The table that a job returns, with its run statistics and settings.

    Attributes:
        stats: The run statistics.
        settings: The thresholds and options that define the result.

    Example:
        >>> itemsets = dm.mine_itemsets([["a", "b"], ["a"]], min_count=1)
        >>> len(itemsets), itemsets.stats.rows
        (3, 2)
    """

    #: The plural noun for the rows. It identifies the class in stored files, so it never changes.
    name: ClassVar[str]
    #: The version of the stored format that the class writes.
    format_version: ClassVar[int] = 1
    #: Columns that files and reports have, but terminals and notebooks omit to save width.
    unprinted_columns: ClassVar[tuple[str, ...]] = ()
    #: The `Settings` type argument of the subclass.
    settings_type: ClassVar[Any] = EmptySettings

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        for base in get_original_bases(cls):
            for argument in get_args(base):
                if isinstance(argument, type) and issubclass(argument, StoredRecord):
                    cls.settings_type = argument

    def __init__(self, table: pa.Table | LazyTable, stats: Stats, settings: Settings) -> None:
        self._set_table(table)
        self.stats = stats
        self.settings = settings
        stats.input_files = tuple(get_tracked_input_files().union(stats.input_files))

    def _set_table(self, table: pa.Table | LazyTable) -> None:
        #: The rows, unless they are in memory.
        self.lazy_table = table if isinstance(table, LazyTable) else None
        #: The longest prefix in display order that was read from `lazy_table`.
        self._top_rows: pa.Table | None = None
        vars(self).pop("_table", None)
        if self.lazy_table is None:
            self._table = table

    @cached_property
    def _table(self) -> pa.Table:
        """All rows. The first access loads those of a lazy table."""
        assert self.lazy_table is not None
        return self.lazy_table.read_all()

    def get_rows(self) -> pa.Table | LazyTable:
        """Return the table without loading it."""
        return self._table if self.lazy_table is None else self.lazy_table

    @property
    def schema(self) -> pa.Schema:
        """The Arrow schema of the rows."""
        return self.get_rows().schema

    def scan_batches(self, engine: Engine) -> Dataset[pa.RecordBatch]:
        """Return the rows as a dataset. The workers read those of a lazy table."""
        if self.lazy_table is not None:
            return self.lazy_table.scan_batches(engine)
        # A pickled slice would include the buffers of its entire chunk, so it is copied.
        slices = self._table.to_batches(SCAN_BATCH_ROWS)
        return engine.parallelize([pa.concat_batches([rows]) for rows in slices])

    def commit_output(self) -> Self:
        """Publish the rows that a job wrote to its `output`, if any; return this result."""
        if self.lazy_table is not None and self.lazy_table.commit:
            self._set_table(self.lazy_table.commit(storage.serialize_description(self.to_stored())))
        return self

    def __len__(self) -> int:
        return self.get_rows().num_rows

    def __repr__(self) -> str:
        return terminal.format_table(
            self.format_heading(), self._preview_rows(10), len(self), self.get_key_column_count()
        )

    def _repr_html_(self) -> str:
        heading = markup.render_element("strong", self.format_heading())
        table = markup.render_table(self._preview_rows(20), len(self))
        return markup.render_element("div", heading, table)

    def to_arrow(self) -> pa.Table:
        """Return the rows as an Arrow table, without a copy.

        A result with an `output` loads all its rows.

        Returns:
            The table, in unspecified row order.

        Example:
            >>> dm.mine_itemsets([["a", "b"], ["a"]], min_count=2).to_arrow().to_pylist()
            [{'items': ['a'], 'count': 2, 'support': 1.0}]
        """
        return self._table

    def to_pandas(self) -> Any:
        """Convert the rows to pandas.

        Returns:
            A pandas DataFrame, sorted as `head` sorts.

        Example:
            >>> dm.mine_itemsets([["a", "b"], ["a"]], min_count=1).to_pandas()["count"].tolist()
            [2, 1, 1]
        """
        return take_rows(self.to_arrow(), self._compute_row_order()).to_pandas()

    def to_spark(self, spark: Any = None) -> Any:
        """Convert the rows to a Spark DataFrame.

        Args:
            spark: The SparkSession. Default: the active session, or else a new local one.

        Returns:
            A Spark DataFrame, in unspecified row order.

        Example:
            >>> dm.mine_itemsets([["a"]], min_count=1).to_spark().count()  # doctest: +SKIP
            1
        """
        if self.lazy_table is not None:
            return self.lazy_table.to_spark(spark)
        return create_spark_frame(spark or start_session(), self.to_arrow())

    def head(self, rows: int) -> pa.Table:
        """Return the first rows in display order: patterns by count, rules by `sort_by`.

        Args:
            rows: The maximum number of rows.

        Returns:
            An Arrow table.

        Example:
            >>> dm.mine_itemsets([["a", "b"], ["a"]], min_count=1).head(1)["items"].to_pylist()
            [['a']]
        """
        if self.lazy_table is None or "_table" in vars(self):
            return take_rows(self.to_arrow(), self._compute_row_order(rows))
        if self._top_rows is None or (
            len(self._top_rows) < rows and len(self._top_rows) < len(self)
        ):
            self._top_rows = self.lazy_table.read_top(self.get_sort_keys(), rows)
        return self._top_rows[:rows]

    def plot(self) -> Any:
        """Draw the main figure of the result.

        Returns:
            A Matplotlib figure, whose title states any filters.

        Example:
            >>> dm.mine_itemsets([["a", "b"], ["a"]], min_count=1).plot().axes[0].get_xlabel()
            'count'
        """
        for figure in self._build_figures_if_nonempty().values():
            if self.describe_filters():
                figures.set_figure_title(figure, self.format_heading())
            return figure
        raise InputError(f"no plot is available for {len(self):,} {self.name}")

    def write(self, path: PathOrUri, overwrite: bool = False) -> None:
        """Write the result to a file, atomically.

        Args:
            path: A path, or a URI that pyarrow supports. The extension selects the format:
                .parquet (which `dmspark.load` reopens), .csv, .jsonl or .html. A text format may
                be followed by .gz.
            overwrite: Whether to replace an existing file. An input of the job is never replaced.

        Example:
            >>> import tempfile
            >>> with tempfile.TemporaryDirectory() as directory:
            ...     dm.mine_itemsets([["a"]], min_count=1).write(f"{directory}/itemsets.parquet")
            ...     len(dm.load(f"{directory}/itemsets.parquet"))
            1
        """
        extension = detect_output_format(path, OUTPUT_EXTENSIONS)
        self.validate_not_input(path)
        if extension == ".parquet":
            self.write_parquet(path, overwrite)
        else:
            with open_atomic_writer(path, overwrite) as stream:
                self.write_to(stream, extension)

    def validate_not_input(self, path: PathOrUri) -> None:
        """Raise InputError if `path` is a file that the job read."""
        if is_input_file(os.fspath(path), self.stats.input_files):
            raise InputError(
                f"{format_path(path)} is an input of this job; choose another output path"
            )

    def write_parquet(self, path: PathOrUri, overwrite: bool) -> None:
        """Write the stored format. A result that consists of several files overrides this."""
        with open_atomic_writer(path, overwrite) as stream:
            self.write_to(stream, ".parquet")

    def write_to(self, stream: IO[bytes], extension: str) -> None:
        """Write to a binary stream, in the format of one of the OUTPUT_EXTENSIONS."""
        if extension == ".parquet":
            storage.write_stored_result(self.to_stored(), stream)
        elif extension == ".html":
            notes, sections = self.stats.remove_local_paths().notes, self.build_report_sections()
            stream.write(markup.render_document(self.format_heading(), notes, sections).encode())
        elif extension == ".csv":
            text_formats.write_csv(self.to_arrow(), self._compute_row_order(), stream)
        else:
            text_formats.write_json_lines(self.to_arrow(), self._compute_row_order(), stream)

    def print_table(self, row_limit: int) -> None:
        """Print the heading and the first `row_limit` rows, at the width of the terminal."""
        columns, key_column_count = self._preview_rows(row_limit), self.get_key_column_count()
        terminal.print_table(self.format_heading(), columns, len(self), key_column_count)

    def to_stored(self) -> storage.StoredResult:
        """Return the contents of the result's Parquet file."""
        settings = self.settings.to_json()
        return storage.StoredResult(
            self.name, self.get_rows(), self.stats, settings, format_version=self.format_version
        )

    @classmethod
    def from_stored(cls, stored: storage.StoredResult) -> Self:
        """Rebuild a result from the contents of its Parquet file."""
        return cls(stored.table, stored.stats, cls.settings_type.from_json(stored.settings))

    def format_headline(self) -> str:
        """Return a one-line summary of the result, without its filters."""
        return f"{len(self):,} {self.name} from {self.stats.rows:,} records"

    def describe_filters(self) -> list[str]:
        """Return the conditions that restrict the input or the rows, such as `state=WA`."""
        return []

    @final
    def format_heading(self) -> str:
        """Return the headline followed by the filters, as every table and report shows it."""
        filters = "; ".join(dict.fromkeys(self.describe_filters()))
        return self.format_headline() + (f" (filter: {filters})" if filters else "")

    def get_sort_keys(self) -> list[tuple[str, str]]:
        """Return the `(column, "ascending" or "descending")` keys of the display order."""
        return []

    def get_sort_column(self, name: str) -> pa.Array:
        """Return the values that are compared when the rows are sorted by column `name`."""
        return combine_chunks(self.to_arrow()[name])

    def get_key_column_count(self) -> int:
        """Return the number of leading columns that every section of a wide table repeats."""
        return 1

    def to_display_columns(self, rows: pa.Table) -> DisplayColumns:
        """Convert some of the rows to the values that tables display, by column."""
        return rows.to_pydict()

    def build_figures(self) -> dict[str, Any]:
        """Return Matplotlib figures by caption, with the main figure first."""
        return {}

    def build_report_sections(self) -> list[markup.Html]:
        """Return the sections of the HTML report."""
        images = [
            markup.render_figure(figure, caption)
            for caption, figure in self._build_figures_if_nonempty().items()
        ]
        rows = self.to_display_columns(self.head(MAX_REPORT_ROWS))
        return [*images, markup.render_table(rows, len(self))]

    def _build_figures_if_nonempty(self) -> dict[str, Any]:
        return self.build_figures() if len(self) else {}

    def _preview_rows(self, row_limit: int) -> DisplayColumns:
        columns = self.to_display_columns(self.head(row_limit))
        return {name: columns[name] for name in columns if name not in self.unprinted_columns}

    def _compute_row_order(self, row_limit: int | None = None) -> Indices:
        sort_keys = self.get_sort_keys()
        if not sort_keys or not len(self):
            return np.arange(len(self))[:row_limit]
        key_columns = pa.table({name: self.get_sort_column(name) for name, _ in sort_keys})
        return compute_row_order(key_columns, sort_keys, row_limit)


def take_rows(table: pa.Table, row_indices: Indices) -> pa.Table:
    """Return the rows of `table` with the given indices, in that order.

    Arrow's `take` first concatenates all chunks, which is slow for a few rows and fails for a
    column of more than 2 GB.
    """
    should_combine = len(row_indices) > len(table) // 8 and table.nbytes < 1 << 30
    batches = (table.combine_chunks() if should_combine else table).to_batches()
    batch_starts = np.cumsum([0, *map(len, batches)])
    output_batches = []
    for indices in np.split(row_indices, range(TAKE_BATCH_ROWS, len(row_indices), TAKE_BATCH_ROWS)):
        if len(batches) == 1:
            output_batches.append(batches[0].take(to_arrow(indices)))
        elif batches:
            order = np.argsort(indices)
            groups = np.split(indices[order], np.searchsorted(indices[order], batch_starts[1:-1]))
            selections = [
                batch.take(to_arrow(group - start))
                for batch, group, start in zip(batches, groups, batch_starts, strict=False)
            ]
            output_batches.append(pa.concat_batches(selections).take(to_arrow(np.argsort(order))))
    return pa.Table.from_batches(output_batches, table.schema)
