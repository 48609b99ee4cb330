"""A thread pool for work that runs on the driver's own cores."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor

from dmspark.engine.resources import get_cpu_count

THREAD_NAME_PREFIX = "dmspark"


def map_on_driver[T, U](
    function: Callable[[T], U], values: Iterable[T], workers: int | None
) -> list[U]:
    """Apply `function` to each value on at most `workers` threads, preserving the order."""
    values = list(values)
    if len(values) == 1:
        return [function(values[0])]
    cpu_count = get_cpu_count()
    pool = ThreadPoolExecutor(min(workers or cpu_count, cpu_count), THREAD_NAME_PREFIX)
    try:
        return list(pool.map(function, values))
    finally:
        pool.shutdown(wait=False)
