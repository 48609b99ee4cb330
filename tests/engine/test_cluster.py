"""Every job on real Spark processes, compared with the embedded engine."""

import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import dmspark as dm
from dmspark.mining.plans.profile import Profile
from dmspark.performance.generators.baskets import generate_baskets
from dmspark_kernels import cache
from scripts.cluster import LOOPBACK, SPARK_HOME, find_free_port, run_daemon, run_standalone_cluster
from tests.result_views import compute_digest, get_itemset_counts, get_rule_measures

ROOT = Path(__file__).resolve().parents[2]
DRIVER_SCRIPT = Path(__file__).with_name("cluster_driver.py")
SPARK_SUBMIT = SPARK_HOME / "bin" / "spark-submit"
STANDALONE_PROFILE = ["--load-spark-defaults", "--properties-file", ROOT / "conf/standalone.conf"]
SHOP_PATH = ROOT / "examples" / "shop.csv"
SHOP_JOB = [ROOT / "jobs/itemsets.py", SHOP_PATH, "--by", "order", "--item", "product"]

#: EX, IN and OUT stand for the example, fixture and output directories.
JOB_ARGUMENTS = {
    "itemsets": "IN/baskets.parquet --min-count 100 --plan count",
    "rules": "EX/shop.csv --by order --item product --min-count 8 --scratch OUT",
    "sequences": "EX/shop.csv --by customer --time day --item product --min-count 9 --plan count",
    "subtrees": "EX/traces.csv --by trace --node span --parent parent --item service "
    "--min-count 3 --plan count",
    "subgraphs": "EX/calls.csv --by request --source caller --target callee --min-count 2",
    "cube": "EX/shop.csv --dimensions product,month(day) --measures sum(quantity),median(quantity)",
    "summarize": "EX/shop.csv --where product=drinks --hierarchy product=EX/aisles.csv",
    "train": "EX/shop.csv --target quantity --columns product --prune none --max-depth 2",
    "predict": "OUT/train.parquet EX/shop.csv",
    "evaluate": "EX/shop.csv --target quantity --columns product --model bayes --folds 2",
    "cluster": "EX/shop.csv --columns order,quantity --model pca --k 1",
    "similar": "EX/shop.csv --target order=1100 --k 5",
    "rank": "EX/customers.csv --target left",
    "regions": "EX/customers.csv --min-support 5%",
    "outliers": "EX/customers.csv --columns age,months,bill --top 3",
    "experiment": "IN/grid.toml --profile IN/profile.json",
}


@pytest.fixture(scope="module")
def work_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("cluster")
    pq.write_table(generate_baskets("T8I4D5KN100L50").to_arrow(), directory / "baskets.parquet")
    (directory / "grid.toml").write_text(
        f'data = "{directory}/baskets.parquet"\nsupport = "2%"\nrepeats = 1\nplan = "count"\n'
    )
    Profile().write(directory / "profile.json")
    return directory


@pytest.fixture(scope="module")
def master_url(work_directory):
    with run_standalone_cluster(work_directory, find_free_port()) as url:
        yield url


@pytest.fixture(scope="module")
def executor_environment(work_directory):
    """Create a virtual environment with the executors' libraries, but without dmspark."""
    environment = work_directory / "environment"
    venv.create(environment, symlinks=True)
    (site_packages,) = environment.glob("lib/python*/site-packages")
    for entry in Path(sysconfig.get_path("purelib")).iterdir():
        if not any(name in entry.name for name in ("dmspark", "click", "rich", "psutil")):
            (site_packages / entry.name).symlink_to(entry)
    command = [environment / "bin/python", "-I", "-c", "import dmspark"]
    assert subprocess.run(command, capture_output=True).returncode
    return environment


@pytest.fixture(scope="module")
def settings(executor_environment):
    return {
        "spark.pyspark.python": executor_environment / "bin/python",
        "spark.pyspark.driver.python": sys.executable,
        "spark.executorEnv.PYTHONPATH": "",
        "spark.executorEnv.NUMBA_CACHE_DIR": cache.get_cache_directory(),
        "spark.driver.host": LOOPBACK,
        "spark.log.level": "ERROR",
    }


def format_settings(settings):
    return [word for key, value in settings.items() for word in ("--conf", f"{key}={value}")]


def build_submit_command(master_url, settings):
    resources = ["--master", master_url, "--total-executor-cores", 2]
    return [SPARK_SUBMIT, *resources, *STANDALONE_PROFILE, *format_settings(settings)]


def run_process(command, working_directory, **variables):
    inherited = {name: value for name, value in os.environ.items() if "PYSPARK" not in name}
    process = subprocess.run(
        list(map(str, command)),
        cwd=working_directory,
        env=inherited | variables | {"SPARK_HOME": str(SPARK_HOME), "SPARK_LOCAL_IP": LOOPBACK},
        capture_output=True,
        text=True,
        timeout=900,
    )
    assert process.returncode == 0, process.stdout[-4000:] + process.stderr[-4000:]


def expand_arguments(job, work_directory, output_directory):
    directories = {"EX": ROOT / "examples", "IN": work_directory, "OUT": output_directory}
    words = f"{job} {JOB_ARGUMENTS[job]} -o OUT/{job}.parquet".split()
    return [re.sub("EX|IN|OUT", lambda match: str(directories[match[0]]), word) for word in words]


def write_plan(work_directory, name, *options, **entries):
    """Write the plan for `cluster_driver.py` into a new output directory, and return that."""
    output_directory = work_directory / name
    output_directory.mkdir()
    jobs = [
        [*expand_arguments(job, work_directory, output_directory), *options]
        for job in JOB_ARGUMENTS
    ]
    (output_directory / "plan.json").write_text(json.dumps({"jobs": jobs, **entries}))
    return output_directory


@pytest.fixture(scope="module")
def submit_outputs(work_directory, master_url, settings):
    faults = [str(work_directory / "baskets.parquet"), 100]
    output_directory = write_plan(work_directory, "submit", faults=faults)
    early_speculation = {
        "spark.speculation.quantile": 0.5,
        "spark.speculation.task.duration.threshold": "3s",
    }
    submit = build_submit_command(master_url, settings | early_speculation)
    run_process([*submit, DRIVER_SCRIPT, output_directory], work_directory)
    return output_directory


@pytest.fixture(scope="module")
def connect_outputs(work_directory, master_url, settings):
    port = find_free_port()
    server_settings = settings | {
        "spark.connect.grpc.binding.address": LOOPBACK,
        "spark.connect.grpc.binding.port": port,
        "spark.log.level": "INFO",
    }
    server = build_submit_command(master_url, server_settings)
    server += ["--class", "org.apache.spark.sql.connect.service.SparkConnectServer"]
    remote = f"sc://{LOOPBACK}:{port}"
    output_directory = write_plan(work_directory, "connect", "--remote", remote, remote=remote)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYSPARK_PYTHON", str(settings["spark.pyspark.python"]))
        with run_daemon(server, work_directory / "connect.log", "Spark Connect server started"):
            run_process([sys.executable, DRIVER_SCRIPT, output_directory], work_directory)
    return output_directory


def read_comparable_rows(path):
    """Read the rows in sorted order, with rounded floats and without timing columns."""
    table = pq.read_table(path)
    table = table.select(["patterns"]) if path.stem == "experiment" else table
    text = json.dumps(table.to_pylist(), default=str)
    rows = json.loads(text, parse_float=lambda number: round(float(number), 6))
    return sorted(map(json.dumps, rows))


def assert_shop_itemsets(path):
    expected = dm.mine_itemsets(SHOP_PATH, by="order", item="product", min_count=9)
    assert get_itemset_counts(dm.load(path)) == get_itemset_counts(expected)


def test_every_job_script_is_covered():
    assert set(JOB_ARGUMENTS) == {path.stem for path in (ROOT / "jobs").glob("*.py")}


@pytest.mark.parametrize("outputs_fixture", ["submit_outputs", "connect_outputs"])
def test_every_job_gives_the_embedded_table(
    outputs_fixture, request, work_directory, run_command, tmp_path, spark
):
    output_directory = request.getfixturevalue(outputs_fixture)
    for job in JOB_ARGUMENTS:
        assert run_command(*expand_arguments(job, work_directory, tmp_path))[0] == 0
        expected = read_comparable_rows(tmp_path / f"{job}.parquet")
        assert read_comparable_rows(output_directory / f"{job}.parquet") == expected != [], job
    assert dm.load(output_directory / "itemsets.parquet").stats.engine == "spark"
    assert list(output_directory.glob("dmspark-*")) == []


@pytest.mark.parametrize(
    "fault", ["fail_task", "stall_task", "kill_executor", "search_kill_executor"]
)
def test_a_fault_during_a_round_changes_no_count(submit_outputs, work_directory, fault):
    assert (submit_outputs / f"{fault}.injected").exists()
    expected = dm.mine_itemsets(work_directory / "baskets.parquet", min_count=100, max_length=3)
    actual = dm.load(submit_outputs / f"{fault}.parquet")
    assert get_itemset_counts(actual) == get_itemset_counts(expected)


@pytest.mark.parametrize("fault", ["fail_task", "stall_task", "kill_executor"])
def test_a_fault_during_a_write_leaves_no_duplicate(submit_outputs, work_directory, fault):
    assert (submit_outputs / f"{fault}.output.injected").exists()
    expected = dm.mine_itemsets(work_directory / "baskets.parquet", min_count=100, max_length=3)
    assert get_itemset_counts(dm.load(submit_outputs / fault)) == get_itemset_counts(expected)
    assert len(pq.read_table(submit_outputs / fault)) == len(expected)


@pytest.mark.parametrize("outputs_fixture", ["submit_outputs", "connect_outputs"])
def test_directories_and_tables_are_replaced_only_on_request(outputs_fixture, request):
    output_directory = request.getfixturevalue(outputs_fixture)
    outcomes = json.loads((output_directory / "outputs.json").read_text())
    assert outcomes["directory"] == outcomes["table"] == [["a", "b"], ["b"]]
    assert "set overwrite" in outcomes["directory exists"]
    assert "set overwrite" in outcomes["table exists"]
    assert "contains notes.txt" in outcomes["notes.txt"]
    assert len(dm.load(output_directory / "directory")) == 3


def test_online_retail_rules_on_the_cluster_equal_the_embedded_rules(
    data_directory, master_url, settings, tmp_path
):
    data = data_directory / "files" / "online_retail"
    options = "--by InvoiceNo --item StockCode --where Quantity>0 --min-support 1% -o out.parquet"
    submit = build_submit_command(master_url, settings)
    run_process([*submit, ROOT / "jobs/rules.py", data, *options.split()], tmp_path)
    actual = dm.load(tmp_path / "out.parquet")
    expected = dm.mine_rules(
        data, by="InvoiceNo", item="StockCode", where="Quantity>0", min_support="1%"
    )
    assert (actual.stats.engine, actual.stats.workers, actual.stats.rows) == ("spark", 2, 20_728)
    assert get_rule_measures(actual) == get_rule_measures(expected) != {}


def test_a_shipped_environment_runs_within_the_python_memory_limit(
    master_url, settings, executor_environment, tmp_path
):
    archive = shutil.make_archive(tmp_path / "environment", "gztar", executor_environment)
    documented_settings = {
        "spark.pyspark.python": "./environment/bin/python",
        "spark.executor.pyspark.memory": "812m",
    }
    submit = build_submit_command(master_url, settings | documented_settings)
    submit += ["--archives", f"{archive}#environment"]
    run_process([*submit, *SHOP_JOB, "--min-count", 9, "-o", "out.parquet"], tmp_path)
    assert_shop_itemsets(tmp_path / "out.parquet")


def test_the_default_profile_counts_retail_on_two_executors(data_directory, tmp_path):
    submit = [SPARK_SUBMIT, "--master", "local-cluster[2,1,1024]"]
    job = [ROOT / "jobs/itemsets.py", data_directory / "itemsets/retail.dat.gz", "--min-count", 9]
    variables = {"SPARK_CONF_DIR": str(ROOT / "conf"), "PYSPARK_PYTHON": sys.executable}
    run_process([*submit, *job, "--plan", "count", "-o", "out.parquet"], tmp_path, **variables)
    assert compute_digest(dm.load(tmp_path / "out.parquet")) == (240852, 5779263, 15349637)


def test_the_local_profile_runs_a_job(tmp_path):
    command = [SPARK_SUBMIT, "--properties-file", ROOT / "conf/local.conf", *SHOP_JOB]
    command += ["--min-count", 9, "-o", "out.parquet"]
    run_process(command, tmp_path, PYSPARK_PYTHON=sys.executable)
    assert_shop_itemsets(tmp_path / "out.parquet")
