"""Path syntax that both engines share: URIs, globs, hidden names and Hive partitions."""

import glob
import os
import re
from collections.abc import Iterable, Sequence
from urllib.parse import unquote

NULL_PARTITION_VALUE = "__HIVE_DEFAULT_PARTITION__"
#: Precedes the name of a table in Spark's catalog.
TABLE_PREFIX = "table:"
WILDCARD = re.compile(r"[*?\[]")
#: The scheme and authority. Hadoop also accepts URIs without an authority, such as viewfs:/data.
URI_PREFIX = re.compile(r"[A-Za-z][\w+.-]+:(//[^/]*|(?=/))")
#: A question mark starts the options of a URI only before `name=`. Elsewhere it is a wildcard.
URI_QUERY = re.compile(r"\?[a-z_]+=.*")


def is_uri(path: str) -> bool:
    """Return whether `path` starts with a URI scheme."""
    return URI_PREFIX.match(path) is not None


def split_uri_query(uri: str) -> tuple[str, str]:
    """Split `uri` before its options, such as `?endpoint_override=host`."""
    query = URI_QUERY.search(uri)
    return (uri[: query.start()], query[0]) if query else (uri, "")


def is_distributed_location(path: str) -> bool:
    """Return whether `path` names a catalog table, or a directory by its trailing slash."""
    address = split_uri_query(path)[0] if is_uri(path) else path
    return path.startswith(TABLE_PREFIX) or address.endswith(("/", os.sep))


def redact_uri(path: str) -> str:
    """Remove the password and the options from a URI, since either may be a credential."""
    if not is_uri(path):
        return path
    return re.sub(r"//[^/@:]*:[^@]*@", "//", split_uri_query(path)[0], count=1)


def split_components(path: str) -> list[str]:
    """Return the components of `path`, without a URI's scheme and authority."""
    prefix = URI_PREFIX.match(path)
    components = path[prefix.end() if prefix else 0 :].replace(os.sep, "/").split("/")
    return [component for component in components if component not in ("", ".", "..")]


def split_glob(path: str, wildcard: re.Pattern[str] = WILDCARD) -> tuple[str, str]:
    """Split `path` into its longest literal directory and the glob pattern below it."""
    first_wildcard = wildcard.search(path)
    if not first_wildcard:
        return path, ""
    pattern_start = path.rfind("/", 0, first_wildcard.start()) + 1
    return path[:pattern_start], path[pattern_start:].rstrip("/")


def compile_glob(pattern: str) -> re.Pattern[str]:
    """Compile a regex for the relative paths that match `pattern`, or whose directory does."""
    alternatives = (
        glob.translate(alternative, recursive=True, include_hidden=True, seps="/")
        for alternative in (pattern, f"{pattern}/**")
    )
    return re.compile("|".join(alternatives))


def is_hidden(name: str) -> bool:
    """Return whether `name` is hidden by Hadoop's convention, like `_SUCCESS` or `.crc` files."""
    return name.startswith(".") or (name.startswith("_") and "=" not in name)


def find_common_root(paths: Iterable[str]) -> list[str]:
    """Return the leading components that all `paths` have in common."""
    root = []
    for components in zip(*map(split_components, paths), strict=False):
        if len(set(components)) > 1:
            break
        root.append(components[0])
    return root


def get_relative_components(path: str, root: Sequence[str]) -> list[str]:
    """Return the components of `path` below `root`.

    `root` need not start at the first component, because Spark makes relative paths absolute.
    """
    components = split_components(path)
    for start in range(len(components) - len(root) + 1):
        if components[start : start + len(root)] == root:
            return components[start + len(root) :]
    return components[-1:]


def parse_partitions(path: str, root: Sequence[str]) -> dict[str, str | None]:
    """Return the Hive partition values of a file: its `key=value` directories below `root`."""
    directories = (name.partition("=") for name in get_relative_components(path, root)[:-1])
    return {
        unquote(key): None if value == NULL_PARTITION_VALUE else unquote(value)
        for key, separator, value in directories
        if key and separator
    }
