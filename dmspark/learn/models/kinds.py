"""The table of model kinds: how each is fitted, what it predicts, and which options it accepts."""

from collections.abc import Callable
from dataclasses import fields
from typing import Literal, NamedTuple

from dmspark.errors import InputError
from dmspark.learn import options as groups
from dmspark.learn.data.training_data import TrainingData
from dmspark.learn.models.base import Model
from dmspark.learn.options import FitOptions
from dmspark.options import format_suggestion
lazy from dmspark.learn.models.mllib import (
    fit_classifier,
    fit_clusters,
    fit_components,
    fit_regression,
)
lazy from dmspark.learn.models.naive_bayes import fit_naive_bayes
lazy from dmspark.learn.models.nearest_neighbours import fit_nearest_neighbours
lazy from dmspark.learn.models.rule_list import fit_rule_list
lazy from dmspark.learn.models.tree.fitting import fit_tree


class ModelKind(NamedTuple):
    #: Returns the fit function, whose module is imported only then.
    load_fit_function: Callable[[], Callable[[TrainingData, FitOptions], Model]]
    target_type: Literal["class", "number"] | None
    #: The option groups that apply, besides TaskOptions.
    option_groups: tuple[type, ...]
    needs_spark: bool = False


_TREE_GROUPS = (groups.BinningOptions, groups.TreeGrowthOptions, groups.TreePruningOptions)
_BAYES_GROUPS = (groups.BinningOptions, groups.SmoothingOptions)
_RULE_GROUPS = (groups.BinningOptions, groups.RuleListOptions)
_DISTANCE_GROUPS = (groups.ScalingOptions, groups.ModelSizeOptions)
_LINEAR_GROUPS = (groups.ScalingOptions, groups.IterationOptions, groups.RegularizationOptions)
_MLP_GROUPS = (groups.ScalingOptions, groups.IterationOptions, groups.HiddenLayerOptions)
_CLUSTER_GROUPS = (*_DISTANCE_GROUPS, groups.IterationOptions)

MODEL_KINDS = {
    "tree": ModelKind(lambda: fit_tree, "class", _TREE_GROUPS),
    "bayes": ModelKind(lambda: fit_naive_bayes, "class", _BAYES_GROUPS),
    "rules": ModelKind(lambda: fit_rule_list, "class", _RULE_GROUPS),
    "knn": ModelKind(lambda: fit_nearest_neighbours, "class", _DISTANCE_GROUPS),
    "svm": ModelKind(lambda: fit_classifier, "class", _LINEAR_GROUPS, needs_spark=True),
    "logistic": ModelKind(lambda: fit_classifier, "class", _LINEAR_GROUPS, needs_spark=True),
    "mlp": ModelKind(lambda: fit_classifier, "class", _MLP_GROUPS, needs_spark=True),
    "linear": ModelKind(lambda: fit_regression, "number", _LINEAR_GROUPS, needs_spark=True),
    "kmeans": ModelKind(lambda: fit_clusters, None, _CLUSTER_GROUPS, needs_spark=True),
    "bisecting_kmeans": ModelKind(lambda: fit_clusters, None, _CLUSTER_GROUPS, needs_spark=True),
    "gaussian_mixture": ModelKind(lambda: fit_clusters, None, _CLUSTER_GROUPS, needs_spark=True),
    "pca": ModelKind(lambda: fit_components, None, _DISTANCE_GROUPS, needs_spark=True),
}


def resolve_model_kind(options: FitOptions) -> ModelKind:
    """Return the selected kind, or raise InputError if an option does not apply to it."""
    name, target = options.task.model, options.task.target
    if name not in MODEL_KINDS:
        hint = format_suggestion(str(name), MODEL_KINDS)
        raise InputError(f"model must be one of {', '.join(MODEL_KINDS)}, not {name!r}{hint}")
    kind = MODEL_KINDS[name]
    if kind.target_type and target is None:
        raise InputError("target is required: pass the name of the column to predict")
    if not kind.target_type and target is not None:
        raise InputError(f"target does not apply to model={name}; use exclude to omit a column")
    if options.task.cost and kind.target_type != "class":
        raise InputError(f"cost does not apply to model={name}")
    for group in vars(options).values():
        if not isinstance(group, (groups.TaskOptions, *kind.option_groups)):
            defaults = type(group)()
            for field in fields(group):
                if getattr(group, field.name) != getattr(defaults, field.name):
                    raise InputError(f"{field.name} does not apply to model={name}")
    return kind
