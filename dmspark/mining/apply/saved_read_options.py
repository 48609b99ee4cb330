"""The reuse of a result's read options for other data."""

import functools
from collections.abc import Callable
from typing import Any

from dmspark.sources.saved_options import PATTERN_POLICY, merge_read_options


def with_saved_read_options[Return](method: Callable[..., Return]) -> Callable[..., Return]:
    """Add the result's saved read options to the `options` of `method(result, data, **options)`."""

    @functools.wraps(method)
    def call_with_saved_options(result: Any, data: Any = None, **options: Any) -> Return:
        if data is not None:
            saved = result.get_pattern_settings().saved_read_options
            options = merge_read_options(saved, data, options, PATTERN_POLICY)
        return method(result, data, **options)

    return call_with_saved_options
