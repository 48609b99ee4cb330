"""Editors, type checkers and `help` see the public API, and its examples run."""

import doctest
import pydoc
import re
import shutil
import subprocess
import sys

import pytest

import dmspark as dm
from dmspark.options import get_option_fields
from dmspark.registry import RESULT_TYPES
from scripts.api.public_names import REPOSITORY_ROOT, list_examples, list_functions
from scripts.api.reference import REFERENCE_PATH, render_reference
from scripts.api.stub import STUB_PATH, render_stub

EXAMPLES = list_examples()
MISSPELT_CALLS = {
    'dm.mine_itemsets("a.csv", min_suport=0.1)': "min_suport",
    'dm.mine_itemsets("a.csv", kind="closd")': "closd",
    'dm.mine_itemsets("a.csv", top=5).to_panda()': "to_panda",
    'dm.mine_itemsets("a.csv", top=5).rules(min_confidense=0.5)': "min_confidense",
    'dm.mine_rules("a.csv", top=5).recommend("b.csv", tpo=3)': "tpo",
    'dm.build_cube("a.csv").roll_up("a").refresh("b.csv", replac="day")': "replac",
    'dm.train("a.csv", target="y").predcit("b.csv")': "predcit",
    'dm.load("a.parquet").refersh("b.csv")': "refersh",
    'dm.estimate("itemsets", "a.csv", machins=4)': "machins",
    'dm.mine_itemset("a.csv")': "mine_itemset",
}


def run_mypy(paths, tmp_path_factory):
    cache_directory = tmp_path_factory.getbasetemp() / "mypy"
    command = [sys.executable, "-m", "mypy", "--cache-dir", cache_directory, *paths]
    output = subprocess.run(command, cwd=REPOSITORY_ROOT, capture_output=True, text=True).stdout
    assert re.search("^(Success|Found)", output, re.MULTILINE), output
    return [line for line in output.splitlines() if ": error:" in line]


def test_stub_is_current():
    assert STUB_PATH.read_text("utf-8") == render_stub(), "run `make api`"


def test_reference_is_current():
    assert REFERENCE_PATH.read_text("utf-8") == render_reference(), "run `make api`"


def test_mypy_rejects_misspelt_names(tmp_path, tmp_path_factory):
    (tmp_path / "misspelt.py").write_text("\n".join(["import dmspark as dm", *MISSPELT_CALLS]))
    errors = run_mypy([tmp_path / "misspelt.py"], tmp_path_factory)
    assert len(errors) == len(MISSPELT_CALLS), errors
    for error, misspelt_name in zip(errors, MISSPELT_CALLS.values(), strict=True):
        assert misspelt_name in error


def test_mypy_accepts_the_docstring_examples(tmp_path, tmp_path_factory):
    for name, docstring in EXAMPLES.items():
        statements = [example.source for example in doctest.DocTestParser().get_examples(docstring)]
        source = "".join(["import dmspark as dm\n", *statements])
        (tmp_path / f"example_{name.replace('.', '_')}.py").write_text(source)
    assert run_mypy(sorted(tmp_path.iterdir()), tmp_path_factory) == []


@pytest.mark.parametrize("function", list_functions(), ids=lambda function: function.__name__)
def test_help_gives_every_option_the_return_value_and_an_example(function):
    text = pydoc.render_doc(function, renderer=pydoc.plaintext)
    assert "Returns:" in text
    assert "Example:" in text
    assert "**options" not in text
    for name, field in get_option_fields(function).items():
        assert f"{name}: {field.metadata['help']}" in text


@pytest.mark.parametrize("name", EXAMPLES)
def test_docstring_example_gives_its_output(name, tmp_path, monkeypatch):
    for directory in ("examples", "conf"):
        shutil.copytree(REPOSITORY_ROOT / directory, tmp_path / directory)
    monkeypatch.setattr("dmspark.performance.calibrate.CALIBRATION_RECORDS", 5000)
    monkeypatch.chdir(tmp_path)
    test = doctest.DocTestParser().get_doctest(EXAMPLES[name], {"dm": dm}, name, None, None)
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    assert test.examples
    assert runner.run(test).failed == 0


@pytest.mark.parametrize("name", RESULT_TYPES)
def test_result_type_is_registered_under_its_stored_name(name):
    assert RESULT_TYPES[name]().name == name
