"""Option groups that select the features and configure each kind of model."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, Literal

from dmspark.errors import InputError
from dmspark.options import declare_option, ensure_list, parse_fraction, validate_integer

MAX_BINS = 4096
DEFAULT_CONFIDENCE = 0.25

SCALE_HELP = "Divide each numeric column by its standard deviation, by its range, or by nothing."
SEED_HELP = "The random seed. The same seed gives the same result."


def validate_non_negative(name: str, value: Any) -> None:
    """Raise InputError unless `value` is None or a finite number that is not negative."""
    if value is not None and not (isinstance(value, Real) and 0 <= float(value) < math.inf):
        raise InputError(f"{name} must be a number of at least 0, not {value!r}")


def validate_proper_fraction(name: str, value: Any) -> None:
    """Raise InputError unless `value` is a fraction strictly between 0 and 1."""
    if parse_fraction(name, value) in (0, 1):
        raise InputError(f"{name} must be above 0 and below 1, not {value}")


@dataclass(frozen=True)
class FeatureOptions:
    """The columns that a job uses as features, and where it processes them."""

    columns: Sequence[str] | None = declare_option(
        "The feature columns. Default: all usable columns."
    )
    exclude: Sequence[str] | None = declare_option("Columns not to use as features.")
    categorical: Sequence[str] | None = declare_option(
        "Numeric columns, the target included, whose values are category codes."
    )
    plan: Literal["auto", "count"] = declare_option(
        "On Spark, auto finishes on the driver if the data is small; count leaves it on the "
        "executors.",
        "auto",
    )


@dataclass(frozen=True)
class TaskOptions:
    """The target, and the kind of model that predicts it."""

    target: str | None = declare_option("The column to predict.")
    model: str = declare_option(
        "tree, bayes, rules or knn; through MLlib svm, mlp, logistic or linear, and with no "
        "target kmeans, bisecting_kmeans, gaussian_mixture or pca.",
        "tree",
    )
    cost: Any = declare_option(
        "The cost of a prediction, as ACTUAL,PREDICTED,COST; repeatable. Other predictions cost 0 "
        "if correct and 1 if wrong.",
        repeated=True,
    )
    seed: int = declare_option(SEED_HELP, 0)

    def __post_init__(self) -> None:
        validate_integer("seed", self.seed, 0)


@dataclass(frozen=True)
class BinningOptions:
    bins: int | None = declare_option(
        "The maximum number of equal-frequency bins of a numeric column. Default: 255 for trees, "
        "otherwise 2 to 32, depending on the row count."
    )

    def __post_init__(self) -> None:
        validate_integer("bins", self.bins, 2)
        if (self.bins or 0) > MAX_BINS:
            raise InputError(f"bins must be at most {MAX_BINS}, not {self.bins}")

    def choose_bin_count(self, row_count: int, max_default: int = 32) -> int:
        """Return `bins`, or a default for a model that needs many rows in each bin."""
        return self.bins or max(2, min(max_default, round(row_count ** (1 / 3))))


@dataclass(frozen=True)
class TreeGrowthOptions:
    criterion: Literal["gini", "entropy", "gain_ratio", "error"] = declare_option(
        "Tree: the measure that selects a split.", "gain_ratio"
    )
    splits: Literal["binary", "multiway"] = declare_option(
        "Tree: split categories into two subsets, or into one branch per category.", "binary"
    )
    max_depth: int | None = declare_option("Tree: the maximum number of tests above a leaf.")
    min_leaf: int | None = declare_option(
        "Tree: the minimum row count of a branch. Default: one per 10,000 rows, and at least 1."
    )
    min_gain: float = declare_option("Tree: the minimum decrease in impurity of a split.", 0.0)

    def __post_init__(self) -> None:
        validate_integer("max_depth", self.max_depth, 0)
        validate_integer("min_leaf", self.min_leaf)
        validate_non_negative("min_gain", self.min_gain)


@dataclass(frozen=True)
class TreePruningOptions:
    prune: Literal["auto", "mdl", "pessimistic", "reduced_error", "none"] = declare_option(
        "Tree: prune by minimum description length, by a pessimistic error estimate, or by the "
        "errors on holdout rows. auto is mdl, or pessimistic if confidence or leaf_penalty is set.",
        "auto",
    )
    raising: bool = declare_option(
        "Tree: let pruning replace a node with its largest branch.", False
    )
    confidence: float | None = declare_option(
        "Tree: the confidence level of the pessimistic estimate; a lower one prunes more. "
        f"Default: {DEFAULT_CONFIDENCE}."
    )
    leaf_penalty: float | None = declare_option(
        "Tree: compute the pessimistic estimate by adding this many errors per leaf, such as 0.5."
    )
    prune_share: float | str = declare_option(
        "Tree: the fraction of rows that reduced_error holds out.", "1/3"
    )

    def __post_init__(self) -> None:
        validate_non_negative("leaf_penalty", self.leaf_penalty)
        validate_proper_fraction("prune_share", self.prune_share)
        if not 0 < self.confidence_level <= 0.5:
            raise InputError(f"confidence must be above 0 and at most 0.5, not {self.confidence}")

    @property
    def confidence_level(self) -> float:
        """The value of `confidence`, or its default."""
        if self.confidence is None:
            return DEFAULT_CONFIDENCE
        return float(parse_fraction("confidence", self.confidence))

    @property
    def pruning_method(self) -> str:
        """The value of `prune`, with auto resolved."""
        if self.prune != "auto":
            return self.prune
        return "mdl" if self.confidence is None and self.leaf_penalty is None else "pessimistic"


@dataclass(frozen=True)
class SmoothingOptions:
    smoothing: float = declare_option("Bayes: the number added to every count; 0 for none.", 1.0)

    def __post_init__(self) -> None:
        validate_non_negative("smoothing", self.smoothing)


@dataclass(frozen=True)
class RuleListOptions:
    min_support: float | str = declare_option("Rules: the minimum support of a rule.", "1%")
    min_confidence: float | str = declare_option("Rules: the minimum confidence of a rule.", 0.5)
    max_conditions: int = declare_option("Rules: the maximum number of conditions in a rule.", 4)

    def __post_init__(self) -> None:
        validate_proper_fraction("min_support", self.min_support)
        parse_fraction("min_confidence", self.min_confidence)
        validate_integer("max_conditions", self.max_conditions)


@dataclass(frozen=True)
class ModelSizeOptions:
    k: int | None = declare_option("The number of neighbours (default: 5), clusters or components.")

    def __post_init__(self) -> None:
        validate_integer("k", self.k)


@dataclass(frozen=True)
class ScalingOptions:
    scale: Literal["none", "standard", "range"] = declare_option(SCALE_HELP, "standard")


@dataclass(frozen=True)
class IterationOptions:
    max_iterations: int = declare_option("MLlib: the maximum number of iterations of a fit.", 100)

    def __post_init__(self) -> None:
        validate_integer("max_iterations", self.max_iterations)


@dataclass(frozen=True)
class RegularizationOptions:
    regularization: float | None = declare_option(
        "SVM, logistic, linear: the L2 penalty. Default: 0.01, 0.0001 and 0."
    )

    def __post_init__(self) -> None:
        validate_non_negative("regularization", self.regularization)


@dataclass(frozen=True)
class HiddenLayerOptions:
    hidden: int | Sequence[int] = declare_option(
        "MLP: the number of units in each hidden layer.", 16
    )

    def __post_init__(self) -> None:
        sizes = [str(size).strip() for size in ensure_list(self.hidden)]
        if not all(size.isdecimal() and int(size) for size in sizes):
            raise InputError(f"hidden must be positive integers such as 16,8, not {self.hidden!r}")
        object.__setattr__(self, "hidden", list(map(int, sizes)))


@dataclass(frozen=True)
class FitOptions:
    """The option groups of all models. `MODEL_KINDS` lists those that apply to each."""

    task: TaskOptions = field(default_factory=TaskOptions)
    binning: BinningOptions = field(default_factory=BinningOptions)
    growth: TreeGrowthOptions = field(default_factory=TreeGrowthOptions)
    pruning: TreePruningOptions = field(default_factory=TreePruningOptions)
    bayes: SmoothingOptions = field(default_factory=SmoothingOptions)
    rules: RuleListOptions = field(default_factory=RuleListOptions)
    size: ModelSizeOptions = field(default_factory=ModelSizeOptions)
    scaling: ScalingOptions = field(default_factory=ScalingOptions)
    iteration: IterationOptions = field(default_factory=IterationOptions)
    penalty: RegularizationOptions = field(default_factory=RegularizationOptions)
    layers: HiddenLayerOptions = field(default_factory=HiddenLayerOptions)


@dataclass(frozen=True)
class PredictionOptions:
    probabilities: bool = declare_option("Add a column with the probability of each class.", False)


@dataclass(frozen=True)
class MetricOptions:
    """The parameters of a classifier's measures."""

    beta: float = declare_option("The weight of recall relative to precision in measure f.", 1.0)
    weights: Any = declare_option(
        "The weight of an outcome in weighted_accuracy, as ACTUAL,PREDICTED,WEIGHT; repeatable. "
        "Other outcomes have weight 1.",
        repeated=True,
    )

    def __post_init__(self) -> None:
        validate_non_negative("beta", self.beta)
