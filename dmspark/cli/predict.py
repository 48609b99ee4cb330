"""The `predict` command."""

from typing import Any

from dmspark.cli.job_command import build_job_command
from dmspark.errors import InputError
from dmspark.learn.models.base import Model
from dmspark.loading import load
from dmspark.options import forward_option_groups, get_option_groups
from dmspark.results.result import Result


@forward_option_groups(*get_option_groups(Model.predict))
def _predict_with_saved_model(model_path: str, data: Any, **options: Any) -> Result:
    """Add to the rows of INPUT the predictions of a MODEL that was saved as Parquet."""
    model = load(model_path)
    if not isinstance(model, Model):
        raise InputError(f"{model_path} contains {model.name}, not a model")
    return model.predict(data, **options)


predict = build_job_command("predict", _predict_with_saved_model, ["model", "input"])
