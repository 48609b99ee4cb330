"""The measured rates of a machine or a cluster, and their JSON file."""

import json
import math
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from dmspark.errors import InputError
from dmspark.results.output import PathOrUri, format_path, open_atomic_writer, resolve_filesystem

FORMAT_VERSION = 1
#: The stored schema: the JSON key of each attribute of KernelRates, and the scalar keys of Profile.
RATE_KEYS = {
    "encode_ns": "encode",
    "prepare_ns": "prepare",
    "search_ns": "search",
    "count_ns": "tally",
}
PROFILE_KEYS = (
    "engine",
    "workers",
    "efficiency",
    "job",
    "task",
    "send",
    "collect",
    "store",
    "scan",
    "reference",
)
#: The cost model divides by these values.
POSITIVE_KEYS = ("workers", "efficiency", "send", "collect", "store", "scan")


class ClusterSpec(NamedTuple):
    """The size of a cluster."""

    machines: int
    #: Per machine.
    cores: int
    #: Bytes per worker.
    memory: int
    #: Bytes per second on each machine's link.
    network: float = math.inf

    @property
    def workers(self) -> int:
        """The total number of cores."""
        return self.machines * self.cores


class KernelRates(NamedTuple):
    """Nanoseconds per unit of work in a family's kernels, on data larger than the CPU cache.

    Encoding and preparation are per byte. Searching and counting are per pair of frequent labels in
    one record, as `estimate_work` counts them.
    """

    encode_ns: float
    prepare_ns: float
    search_ns: float
    count_ns: float


DEFAULT_KERNEL_RATES = {
    "itemsets": KernelRates(1.0, 3.0, 3.0, 2.0),
    "sequences": KernelRates(0.5, 10.0, 15.0, 15.0),
    "subgraphs": KernelRates(1.0, 5.0, 100.0, 100.0),
    "subtrees": KernelRates(0.5, 10.0, 450.0, 22.0),
}


@dataclass(frozen=True)
class Profile:
    """The rates of a machine or a cluster, as `calibrate` measures them.

    The defaults approximate a laptop.

    Attributes:
        engine: "embedded" or "spark".
        workers: The number of concurrent tasks during calibration.
        efficiency: The speed of one of those tasks, relative to a task that runs alone.
        job: Seconds for an empty job.
        task: Seconds for each additional task in a job.
        send: Bytes per second from the driver to a worker.
        collect: Bytes per second from the workers to the driver.
        store: Bytes per second into persisted storage.
        scan: Bytes per second from persisted storage into one worker.
        reference: A worker's seconds for a fixed workload; 0 if the profile was not measured.
        kernels: The kernel rates of each family. A missing family uses the built-in rates.

    Example:
        >>> profile = dm.calibrate()  # doctest: +SKIP
        >>> dm.mine_itemsets([["a"]], min_count=1, profile=profile)  # doctest: +SKIP
    """

    engine: str = "embedded"
    workers: int = 2
    efficiency: float = 0.95
    job: float = 0.0003
    task: float = 0.00005
    send: float = 1e12
    collect: float = 1e12
    store: float = 1.5e9
    scan: float = 1e10
    reference: float = 0.0
    kernels: dict[str, KernelRates] = field(default_factory=DEFAULT_KERNEL_RATES.copy)

    def __post_init__(self) -> None:
        numbers = [(key, getattr(self, key)) for key in PROFILE_KEYS if key != "engine"]
        for rates in self.kernels.values():
            numbers += _serialize_rates(rates).items()
        for key, value in numbers:
            if not isinstance(value, int | float) or not value >= 0:
                raise InputError(f"{key} must be a number of at least 0, not {value!r}")
            if not value and key in POSITIVE_KEYS:
                raise InputError(f"{key} must be above 0")

    @property
    def is_embedded(self) -> bool:
        """Whether the rates describe the embedded engine."""
        return self.engine == "embedded"

    @classmethod
    def from_option(cls, value: Profile | PathOrUri | None, engine_name: str) -> Profile:
        """Resolve the option `profile`: a profile, the path of one, or None for the defaults."""
        if isinstance(value, Profile):
            return value
        return cls.read(value) if value else cls.from_defaults(engine_name)

    @classmethod
    def from_defaults(cls, engine_name: str) -> Profile:
        """Return the built-in rates for an engine."""
        profile = cls(engine_name)
        if profile.is_embedded:
            return profile
        return replace(profile, job=0.2, task=0.001, send=5e7, collect=2e8, store=3e8, scan=5e8)

    @classmethod
    def read(cls, path: PathOrUri) -> Profile:
        """Load a profile from the JSON file that `write` created."""
        filesystem, file_path = resolve_filesystem(path)
        try:
            with filesystem.open_input_stream(file_path) as stream:
                document = json.loads(stream.read())
            version, stored = document["format_version"], document["profile"]
            if version <= FORMAT_VERSION:
                kernels = {
                    name: _parse_rates(stored["kernels"][name]) for name in stored["kernels"]
                }
                scalars = {key: value for key, value in stored.items() if key != "kernels"}
                if unknown_keys := scalars.keys() - PROFILE_KEYS:
                    raise ValueError(f"unknown key {min(unknown_keys)!r}")
                return cls(**scalars, kernels=kernels)
        except (OSError, ValueError, LookupError, TypeError) as error:
            raise InputError(
                f"{format_path(path)} is not a profile that calibrate wrote: {error}"
            ) from error
        raise InputError(f"{format_path(path)} has format version {version}: upgrade dmspark")

    def get_kernel_rates(self, family_name: str) -> KernelRates:
        """Return the rates of a family, or its built-in rates if this profile has none."""
        return (DEFAULT_KERNEL_RATES | self.kernels)[family_name]

    def adapt_to_machines(self, machine_count: int) -> Profile:
        """Substitute the built-in Spark rates if an embedded profile is used for a cluster."""
        if machine_count == 1 or not self.is_embedded:
            return self
        spark_profile = self.from_defaults("spark")
        return replace(spark_profile, efficiency=self.efficiency, kernels=self.kernels)

    def covers_cluster(self, cluster: ClusterSpec) -> bool:
        """Return whether calibration measured this engine with at least as many workers."""
        is_same_engine = cluster.machines == 1 or not self.is_embedded
        return bool(self.reference) and is_same_engine and cluster.workers <= self.workers

    def write(self, path: PathOrUri, overwrite: bool = False) -> None:
        """Save the profile as JSON, for the option `profile`.

        Args:
            path: A local path or a URI.
            overwrite: Whether to replace an existing file.

        Example:
            >>> dm.calibrate().write("profile.json")  # doctest: +SKIP
        """
        with open_atomic_writer(path, overwrite) as stream:
            stream.write(self.to_json().encode())

    def to_json(self) -> str:
        """Return the text of the profile's file."""
        stored = {key: getattr(self, key) for key in PROFILE_KEYS}
        stored["kernels"] = {name: _serialize_rates(rates) for name, rates in self.kernels.items()}
        return json.dumps({"format_version": FORMAT_VERSION, "profile": stored}, indent=2) + "\n"


def _serialize_rates(rates: KernelRates) -> dict[str, float]:
    return {key: getattr(rates, attribute) for attribute, key in RATE_KEYS.items()}


def _parse_rates(stored: dict[str, Any]) -> KernelRates:
    return KernelRates(**{attribute: stored[key] for attribute, key in RATE_KEYS.items()})
