"""Option groups, and the decorators that turn them into keyword arguments.

An option group is a frozen dataclass whose fields are made by `declare_option`, and whose
`__post_init__` validates them. A plain field whose type is another group nests that group.
"""

import dataclasses
import functools
import inspect
from annotationlib import Format
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Literal, TypeAliasType, Union, get_args, get_origin

from dmspark.errors import InputError
from dmspark.input_files import track_input_files
from dmspark.options.values import format_suggestion

type OptionFields = dict[str, dataclasses.Field[Any]]


def declare_option(
    help: str, default: Any = None, *, repeated: bool = False, command: bool = True
) -> Any:
    """Return a field of an option group.

    Args:
        help: The text in `--help`, in `help()` and in the API reference.
        default: The value if the caller passes none.
        repeated: On the command line, take one value per occurrence and do not split at commas.
        command: Whether the command line has the option too.
    """
    metadata = {"help": help, "repeated": repeated, "command": command}
    return dataclasses.field(default=default, metadata=metadata)


def expand_option_groups[Return](
    *groups: type,
) -> Callable[[Callable[..., Return]], Callable[..., Return]]:
    """Turn `function(data, group_a, group_b)` into `function(data, **options)`.

    The last parameters of `function`, which may be keyword-only, receive instances of `groups`.
    The files that a call reads are tracked, so that its result refuses to overwrite them.
    """

    def decorate(function: Callable[..., Return]) -> Callable[..., Return]:
        parameters = _list_parameters(function)
        leading_signature = inspect.Signature(parameters[: -len(groups)])
        group_parameters = [parameter.name for parameter in parameters[-len(groups) :]]
        option_names = _collect_fields(_flatten_groups(groups)).keys()

        @functools.wraps(function)
        def call_with_groups(*arguments: Any, **options: Any) -> Return:
            leading_keywords = {
                name: options.pop(name) for name in leading_signature.parameters if name in options
            }
            for name in options.keys() - option_names:
                suggestion = format_suggestion(name, option_names)
                raise TypeError(f"{function.__name__}() has no option {name}{suggestion}")
            bound = leading_signature.bind(*arguments, **leading_keywords)
            instances = {
                name: _build_group(group, options)
                for name, group in zip(group_parameters, groups, strict=True)
            }
            with track_input_files():
                return function(*bound.args, **bound.kwargs, **instances)

        _describe_options(call_with_groups, parameters[: -len(groups)], groups)
        return call_with_groups

    return decorate


def forward_option_groups[Return](
    *groups: type,
) -> Callable[[Callable[..., Return]], Callable[..., Return]]:
    """Declare the options of `function(data, **options)`, whose callee validates them."""

    def decorate(function: Callable[..., Return]) -> Callable[..., Return]:
        _describe_options(function, _list_parameters(function)[:-1], groups)
        return function

    return decorate


def get_option_groups(function: Callable[..., Any]) -> Sequence[type]:
    """Return the option groups of a decorated function; for any other function, none."""
    return getattr(function, "option_groups", ())


def get_option_fields(function: Callable[..., Any]) -> OptionFields:
    """Return the fields of the option groups of `function`, by name."""
    return _collect_fields(get_option_groups(function))


def list_group_options(group: type) -> list[dataclasses.Field[Any]]:
    """Return the options that `group` itself declares, without those of nested groups."""
    return list(filter(_is_option, dataclasses.fields(group)))


def get_union_members(annotation: Any) -> list[Any]:
    """Return the alternatives of a type annotation, with type aliases expanded."""
    if isinstance(annotation, TypeAliasType):
        return get_union_members(annotation.__value__)
    if get_origin(annotation) is Union:
        return [leaf for member in get_args(annotation) for leaf in get_union_members(member)]
    return [annotation]


def _list_parameters(function: Callable[..., Any]) -> list[inspect.Parameter]:
    # Evaluating the annotations would resolve lazy imports, and fail on a method's own class.
    return list(inspect.signature(function, annotation_format=Format.STRING).parameters.values())


def _is_option(field: dataclasses.Field[Any]) -> bool:
    return "help" in field.metadata


def _flatten_groups(groups: Iterable[Any]) -> Iterator[type]:
    """Yield those of `groups`, and of the groups nested in them, that declare options."""
    for group in groups:
        fields = dataclasses.fields(group)
        if any(map(_is_option, fields)):
            yield group
        yield from _flatten_groups(field.type for field in fields if not _is_option(field))


def _collect_fields(groups: Iterable[type]) -> OptionFields:
    """Return the options that `groups` declare. Of two with one name, the later is retained."""
    return {field.name: field for group in groups for field in list_group_options(group)}


def _describe_options(
    function: Callable[..., Any], leading: Sequence[inspect.Parameter], groups: Sequence[type]
) -> None:
    """Add the options to the signature and the docstring that `help(function)` shows."""
    groups = list(_flatten_groups(groups))
    fields = _collect_fields(groups).values()
    keywords = [
        inspect.Parameter(
            field.name, inspect.Parameter.KEYWORD_ONLY, default=field.default, annotation=field.type
        )
        for field in fields
    ]
    option_lines = "".join(f"\n    {field.name}: {field.metadata['help']}" for field in fields)
    function.__doc__ = f"{inspect.getdoc(function)}\n\nOptions:{option_lines}"
    signature = inspect.signature(function, annotation_format=Format.STRING)
    vars(function).update(
        __signature__=signature.replace(parameters=[*leading, *keywords]), option_groups=groups
    )


def _build_group(group: Any, options: dict[str, Any]) -> Any:
    values = {}
    for field in dataclasses.fields(group):
        if not _is_option(field):
            values[field.name] = _build_group(field.type, options)
        elif field.name in options:
            values[field.name] = _validate_choice(field, options[field.name])
    return group(**values)


def _validate_choice(field: dataclasses.Field[Any], value: Any) -> Any:
    """Return `value`, unless the field's type is a Literal that excludes it."""
    annotation, *alternatives = get_union_members(field.type)
    choices = get_args(annotation)
    if not alternatives and get_origin(annotation) is Literal and value not in choices:
        raise InputError(f"{field.name} must be one of {', '.join(choices)}, not {value!r}")
    return value
