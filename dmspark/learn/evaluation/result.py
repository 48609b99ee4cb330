"""The measures of a model, as a result."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dmspark.errors import InputError
from dmspark.learn.data.filtered_result import FilteredResult, InputFilterSettings
from dmspark.learn.evaluation.costs import format_class
from dmspark.learn.evaluation.measures import RocCurve
from dmspark.options import format_suggestion
from dmspark.report import terminal
from dmspark.results.schema import stored_field
from dmspark_kernels.learn.rows import FloatArray
lazy from dmspark.report import figures, markup

#: The number of classes in a figure, and of class columns in a printed table.
MAX_DISPLAYED_CLASSES = 12


@dataclass(frozen=True, kw_only=True)
class EvaluationSettings(InputFilterSettings):
    model_name: str = stored_field("model")
    target: str | None = stored_field("target")
    #: A description of the validation method.
    method: str = stored_field("method")
    #: The accuracy on each test set of a validation.
    accuracies: Sequence[float] | None = stored_field("accuracies", default=None, omit_default=True)
    classes: Sequence[str] = stored_field("classes", default=(), omit_default=True)
    confusion: Sequence[Sequence[float]] = stored_field("confusion", default=(), omit_default=True)
    #: By class, the thresholds, false positive rates and true positive rates after the origin.
    roc_points: Mapping[str, list[list[float]]] | None = stored_field(
        "roc", default=None, omit_default=True
    )


class Evaluation(FilteredResult[EvaluationSettings]):
    """The measures of a model, in the columns `measure`, `class` and `value`.

    `class` is the positive class of a measure, or null. The last rows are the confusion matrix, as
    a measure `predicted X` of each actual class.

    Example:
        >>> evaluation = dm.evaluate({"x": list("ab" * 10), "y": [0, 1] * 10}, target="y")
        >>> evaluation.head(1).to_pylist()
        [{'measure': 'accuracy', 'class': None, 'value': 1.0}]
    """

    name = "evaluation"

    def measure(self, name: str, positive: Any = None) -> float | None:
        """Return the value of one measure.

        Args:
            name: The name of the measure.
            positive: The positive class, for a measure that has one.

        Returns:
            The value, or None if it is 0/0.

        Example:
            >>> evaluation = dm.evaluate({"x": list("ab" * 10), "y": [0, 1] * 10}, target="y")
            >>> evaluation.measure("recall", 1)
            1.0
        """
        rows = self._table.to_pylist()
        values = {row["class"]: row["value"] for row in rows if row["measure"] == name}
        if not values:
            hint = format_suggestion(name, {row["measure"] for row in rows})
            raise InputError(f"this evaluation has no measure {name}{hint}")
        class_name = None if positive is None else format_class(positive)
        if class_name not in values:
            choices = ", ".join(map(repr, values))
            raise InputError(f"positive must be one of {choices} for {name}, not {positive!r}")
        return values[class_name]

    @property
    def accuracy(self) -> float | None:
        """The fraction of the test rows that were classified correctly.

        Example:
            >>> dm.evaluate({"x": list("ab" * 10), "y": [0, 1] * 10}, target="y").accuracy
            1.0
        """
        return self.measure("accuracy")

    @property
    def classes(self) -> list[str]:
        """The classes, in the order of the rows and columns of `confusion`.

        Example:
            >>> dm.evaluate({"x": list("ab" * 10), "y": [0, 1] * 10}, target="y").classes
            ['0', '1']
        """
        return list(self.settings.classes)

    @property
    def confusion(self) -> FloatArray:
        """The row counts by actual class (axis 0) and predicted class (axis 1).

        Example:
            >>> dm.evaluate({"x": list("ab" * 10), "y": [0, 1] * 10}, target="y").confusion.tolist()
            [[10.0, 0.0], [0.0, 10.0]]
        """
        return np.array(self.settings.confusion)

    def roc(self, positive: Any) -> RocCurve:
        """Return the ROC curve of one class against the rest.

        Args:
            positive: The positive class.

        Returns:
            The arrays `thresholds`, `false_positive_rates` and `true_positive_rates`.

        Example:
            >>> evaluation = dm.evaluate({"x": list("ab" * 10), "y": [0, 1] * 10}, target="y")
            >>> evaluation.roc(1).true_positive_rates.tolist()
            [0.0, 1.0, 1.0]
        """
        self.measure("roc_area", positive)
        points = self.settings.roc_points or {}
        thresholds, false_rates, true_rates = points[format_class(positive)]
        return RocCurve(
            np.append(np.inf, thresholds), np.append(0.0, false_rates), np.append(0.0, true_rates)
        )

    def format_headline(self) -> str:
        model_name, target = self.settings.model_name, self.settings.target
        subject = f"{model_name} for {target}" if target else model_name
        return f"The model {subject}, tested by {self.settings.method} on {self.stats.rows:,} rows"

    def _build_display_tables(self) -> dict[str, terminal.DisplayColumns]:
        """Return the overall measures, the measures by class and the confusion matrix."""
        rows = self._table[: len(self) - len(self.classes) ** 2].to_pylist()
        overall = [row for row in rows if row["class"] is None]
        tables = {"Overall": {key: [row[key] for row in overall] for key in ("measure", "value")}}
        if self.classes:
            values = {(row["measure"], row["class"]): row["value"] for row in rows[len(overall) :]}
            measures = list(dict.fromkeys(measure for measure, _ in values))
            displayed = self.classes[:MAX_DISPLAYED_CLASSES]
            tables["By class"] = {" ": measures} | {
                name: [values.get((measure, name)) for measure in measures] for name in displayed
            }
            tables["Confusion matrix"] = {"actual": self.classes} | {
                f"predicted {name}": [int(n) if n.is_integer() else n for n in counts]
                for name, counts in zip(displayed, self.confusion.T.tolist(), strict=False)
            }
        return tables

    def __repr__(self) -> str:
        tables = [
            terminal.format_table(title, columns, 0)
            for title, columns in self._build_display_tables().items()
        ]
        return "\n\n".join([terminal.escape_control_characters(self.format_heading()), *tables])

    def build_figures(self) -> dict[str, Any]:
        if not self.settings.roc_points:
            return {}
        axes = figures.create_axes(5.5, 5)
        axes.plot([0, 1], [0, 1], color="0.7", linestyle=":")
        names = list(self.settings.roc_points)[:MAX_DISPLAYED_CLASSES]
        lines = [axes.plot(*self.roc(name)[1:])[0] for name in names]
        labels = [
            f"area {self.measure('roc_area', name):.3f}: {figures.format_figure_label(name)}"
            for name in names
        ]
        axes.legend(lines, labels, loc="lower right", frameon=False)
        axes.set(xlabel="false positive rate", ylabel="true positive rate", aspect="equal")
        return {"ROC curves, each class against the rest": axes.figure}

    def build_report_sections(self) -> list[markup.Html]:
        sections = []
        for title, columns in self._build_display_tables().items():
            sections += [markup.render_element("h2", title), markup.render_table(columns, 0)]
        for caption, figure in self.build_figures().items():
            sections.append(markup.render_figure(figure, caption))
        return sections
