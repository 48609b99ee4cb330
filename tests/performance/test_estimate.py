"""Results of estimates, calibration and experiments. Timing accuracy is left to benchmarks."""

import pytest

import dmspark as dm
from dmspark.mining.plans.profile import Profile
from dmspark.performance import calibrate as calibration
from dmspark.performance import sampling
from dmspark.performance.estimate import PHASES
from dmspark.performance_jobs import WORKLOADS

CASES = {
    "itemsets": ("T8I3D20KN100L50", "2%"),
    "sequences": ("C5T2S3I1.5D10KN200L50", "5%"),
    "subtrees": ("D4F3L20T10K", "5%"),
    "subgraphs": ("T8I3L20D5K", "5%"),
}


def generate_case(family):
    spec, support = CASES[family]
    return WORKLOADS[family].generate_records(spec, 1).to_arrow(), support


@pytest.fixture(scope="module")
def profile():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(calibration, "CALIBRATION_RECORDS", 5000)
        patch.setattr(calibration, "PAYLOAD_BYTES", 1 << 20)
        return dm.calibrate(workers=2)


def test_calibration_measures_every_family(profile, tmp_path):
    assert (profile.engine, profile.workers, set(profile.kernels)) == (
        "embedded",
        2,
        set(WORKLOADS),
    )
    assert profile.reference > 0
    assert profile.kernels != Profile().kernels
    profile.write(tmp_path / "profile.json")
    assert Profile.read(tmp_path / "profile.json") == profile


def test_calibration_on_spark(spark, monkeypatch):
    monkeypatch.setattr(calibration, "CALIBRATION_RECORDS", 5000)
    monkeypatch.setattr(calibration, "PAYLOAD_BYTES", 1 << 16)
    profile = dm.calibrate(spark=spark)
    assert (profile.engine, profile.workers) == ("spark", 2)
    data, support = generate_case("itemsets")
    rows = dm.estimate(
        "itemsets", data, min_support=support, profile=profile, machines=[2, 3], cores=1,
        spark=spark,
    ).to_arrow()  # fmt: skip
    assert rows["extrapolated"].to_pylist() == [False, True]
    assert rows["patterns"][0].as_py() == len(dm.mine_itemsets(data, min_support=support))


@pytest.mark.parametrize("plan", ["auto", "grow", "count"])
@pytest.mark.parametrize("family", CASES)
def test_estimate_has_one_row_per_cluster_size(family, plan, profile):
    data, support = generate_case(family)
    options = {"min_support": support, "plan": plan, "profile": profile, "workers": 2}
    rows = dm.estimate(family, data, machines=[8, 1], **options).to_arrow().to_pylist()
    patterns = getattr(dm, f"mine_{family}")(data, **options)
    assert [(row["workers"], row["extrapolated"]) for row in rows] == [(2, False), (16, True)]
    assert (rows[0]["plan"], rows[0]["speedup"]) == (patterns.stats.plan, 1)
    for row in rows:
        assert row["patterns"] == len(patterns)
        assert row["seconds"] == pytest.approx(sum(row[phase] for phase in PHASES))


@pytest.mark.parametrize("family", CASES)
def test_sample_predicts_the_pattern_count(family, monkeypatch):
    monkeypatch.setattr(sampling, "MIN_SAMPLE_BYTES", 1)
    data, support = generate_case(family)
    estimate = dm.estimate(family, data, min_support=support, machines=1)
    patterns = getattr(dm, f"mine_{family}")(data, min_support=support)
    assert estimate.settings.pattern_count == pytest.approx(len(patterns), rel=0.35)
    assert estimate.to_arrow()["extrapolated"].to_pylist() == [True]


@pytest.mark.parametrize(
    ("family", "options", "message"),
    [
        ("graphs", {"min_count": 1}, "itemsets, sequences, subtrees"),
        ("itemsets", {}, "min_support"),
        ("itemsets", {"min_count": 9}, "no label reaches"),
        ("itemsets", {"min_count": 1, "machines": [0]}, "machines"),
        ("itemsets", {"min_count": 1, "network": "fast"}, "network"),
    ],
)
def test_invalid_estimate_options_are_rejected(family, options, message):
    with pytest.raises(dm.InputError, match=message):
        dm.estimate(family, [["a", "b"], ["a"]], **options)


def test_experiment_runs_every_case_of_its_grid(profile, run_command, tmp_path):
    profile.write(tmp_path / "profile.json")
    (tmp_path / "grid.toml").write_text(
        'data = "T8I3D5KN100L50"\nsupport = "2%"\nplan = "count"\nrepeats = 1\n'
        '[[grid]]\nschedule = ["levels", "dic"]\ncounter = ["cubes", "codes"]\n'
        "[[grid]]\nworkers = 1\n"
    )
    output_options = "-o", tmp_path / "runs.parquet", "--plot", tmp_path / "runs.png"
    exit_code, _, error = run_command(
        "experiment",
        tmp_path / "grid.toml",
        "--profile",
        tmp_path / "profile.json",
        *output_options,
    )
    assert exit_code == 0, error
    runs = dm.load(tmp_path / "runs.parquet").to_arrow().to_pydict()
    assert runs["schedule"] == ["levels", "levels", "dic", "dic", None]
    assert runs["counter"] == ["cubes", "codes", "cubes", "codes", None]
    assert runs["workers"][-1] == 1
    baskets = WORKLOADS["itemsets"].generate_records("T8I3D5KN100L50", 0).to_arrow()
    assert set(runs["patterns"]) == {len(dm.mine_itemsets(baskets, min_support="2%"))}
    assert (tmp_path / "runs.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("data = ", "grid.toml"),
        ("support = 0.1", "data must"),
        ('data = "T5I2D1K"\nsupp = 1', "supp"),
        ('data = "examples/shop.csv"\nfamily = "graphs"', "family must be one of"),
    ],
)
def test_invalid_grid_is_rejected(profile, run_command, tmp_path, text, message):
    profile.write(tmp_path / "profile.json")
    (tmp_path / "grid.toml").write_text(text)
    exit_code, _, error = run_command(
        "experiment", tmp_path / "grid.toml", "--profile", tmp_path / "profile.json"
    )
    assert exit_code == 2
    assert message in error
