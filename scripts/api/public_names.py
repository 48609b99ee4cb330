"""The public functions, classes and class members, found by introspection."""

import inspect
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

import dmspark
from dmspark.mining.plans.profile import Profile
from dmspark.registry import RESULT_TYPES
from dmspark.results.result import Result
from dmspark.results.stats import Stats
from dmspark.sources.preview import InputPreview

REPOSITORY_ROOT = Path(__file__).resolve().parents[2]


def list_functions() -> list[Callable[..., Any]]:
    """Return the functions that `dmspark` exports."""
    exports = (getattr(dmspark, name) for name in dmspark.__all__)
    return [export for export in exports if inspect.isfunction(export)]


def list_result_classes() -> list[type]:
    """Return the stored result classes and their base classes, each after its own bases."""
    ancestors = (base for load_type in RESULT_TYPES.values() for base in load_type().__mro__[::-1])
    return [base for base in dict.fromkeys(ancestors) if issubclass(base, Result)]


def list_documented_classes() -> list[type]:
    """Return the classes that have a section in the API reference."""
    return [*list_result_classes(), Stats, InputPreview, Profile]


def get_own_members(owner: type) -> dict[str, Callable[..., Any]]:
    """Return the functions behind the public methods and properties that `owner` itself defines."""
    members: dict[str, Callable[..., Any]] = {}
    for name, member in vars(owner).items():
        function = member.fget if isinstance(member, property) else member
        function = member.func if isinstance(member, cached_property) else function
        if inspect.isfunction(function) and not name.startswith("_"):
            members[name] = function
    return members


def is_property(owner: type, name: str) -> bool:
    """Return whether the member `name` of `owner` is read without a call."""
    return isinstance(inspect.getattr_static(owner, name), property | cached_property)


def get_own_docstring(function: Callable[..., Any]) -> str:
    """Return the docstring of `function` without the options that its decorator appended."""
    return inspect.cleandoc(function.__doc__ or "").partition("\n\nOptions:\n")[0]


def list_examples() -> dict[str, str]:
    """Return every public docstring that has an example, by qualified name."""
    members = [
        member for owner in list_documented_classes() for member in get_own_members(owner).values()
    ]
    documented: list[Any] = [*list_functions(), *list_documented_classes(), *members]
    docstrings = {target.__qualname__: get_own_docstring(target) for target in documented}
    return {name: text for name, text in docstrings.items() if "Example:" in text}
