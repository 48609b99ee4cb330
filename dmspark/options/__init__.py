"""Options, declared once for a function, its command, its spark-submit job and its type stub."""

from dmspark.options.groups import (
    declare_option,
    expand_option_groups,
    forward_option_groups,
    get_option_fields,
    get_option_groups,
    get_union_members,
    list_group_options,
)
from dmspark.options.values import (
    deduplicate_names,
    ensure_list,
    format_suggestion,
    parse_byte_size,
    parse_fraction,
    validate_integer,
)

__all__ = [
    "declare_option",
    "deduplicate_names",
    "ensure_list",
    "expand_option_groups",
    "format_suggestion",
    "forward_option_groups",
    "get_option_fields",
    "get_option_groups",
    "get_union_members",
    "list_group_options",
    "parse_byte_size",
    "parse_fraction",
    "validate_integer",
]
