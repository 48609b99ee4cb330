"""Listing files, directories, globs and URIs, on both engines."""

import os

import pytest

import dmspark as dm
from dmspark.engine import ExecutionOptions, list_files
from dmspark.engine.paths import redact_uri
from tests.engine.inputs import read_numbered_lines, scan_lines, write_files

VISIBLE_FILES = ["a1/b/y.csv", "a1/x.csv", "a2/w.txt", "z [1].csv"]
HIDDEN_FILES = ["_temporary/t.csv", "_temporary/0/t.csv", "a1/.staging/s.csv", "a1/_SUCCESS"]


@pytest.fixture
def root(tmp_path):
    """Write a tree below a hidden directory, in which each file contains its relative path."""
    root = tmp_path / ".work" / "in=put"
    write_files(root, {name: name for name in VISIBLE_FILES + HIDDEN_FILES} | {"empty.csv": ""})
    return root


def read_texts(engine, paths):
    listing = list_files(engine, paths)
    texts = [text for _, text in scan_lines(listing)]
    assert len(texts) == len(listing.files)
    return texts


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("{root}", VISIBLE_FILES),
        ("{root}/**/*.csv", ["a1/b/y.csv", "a1/x.csv", "z [1].csv"]),
        ("file://{root}/**/*.csv", ["a1/b/y.csv", "a1/x.csv", "z [1].csv"]),
        ("file://{root}/a?/*.csv", ["a1/x.csv"]),
        ("{root}/*/*.csv", ["a1/x.csv"]),
        ("{root}/a*", ["a1/b/y.csv", "a1/x.csv", "a2/w.txt"]),
        ("{root}/z [1].csv", ["z [1].csv"]),
    ],
)
def test_a_path_matches_visible_files_only(engine, root, path, expected):
    assert read_texts(engine, path.format(root=root)) == expected


def test_relative_paths_are_resolved_against_the_working_directory(engine, root, monkeypatch):
    monkeypatch.chdir(root)
    assert read_texts(engine, ["*.csv", "./a2"]) == ["a2/w.txt", "z [1].csv"]


def test_several_inputs_give_their_union_without_duplicates(engine, root):
    paths = [f"{root}/a2", f"{root}/a1/x.csv", f"{root}/a1/**/*.csv", f"file://{root}/a2/w.txt"]
    assert read_texts(engine, paths) == ["a1/b/y.csv", "a1/x.csv", "a2/w.txt"]


@pytest.mark.parametrize("missing", ["b.csv", "*.parquet", "**/*.parquet"])
def test_an_input_that_matches_nothing_is_named(engine, root, missing):
    with pytest.raises(dm.InputError) as error:
        list_files(engine, [f"{root}/a1", f"{root}/{missing}"])
    assert str(error.value) == f"no such file or directory: {root}/{missing}"


@pytest.mark.parametrize("patterns", [[""], ["day=*"], ["**/*.csv"], ["day=1", "day=2%2F3"]])
def test_partition_values_come_from_all_directories_below_the_input(engine, tmp_path, patterns):
    root = tmp_path / "year=2024"
    names = ["day=1/0.csv", "day=2%2F3/HIVE_UNION_SUBDIR_1/shop=__HIVE_DEFAULT_PARTITION__/0.csv"]
    write_files(root, dict.fromkeys(names, "k"))
    listing = list_files(engine, [f"{root}/{pattern}" for pattern in patterns])
    expected = [{"day": "1"}, {"day": "2/3", "shop": None}]
    assert [file.partitions for file in listing.files] == expected


def test_a_selection_reads_only_its_files(engine, root):
    listing = list_files(engine, str(root))
    selection = listing.select_files([listing.files[3], listing.files[1]])
    assert [file.file_index for file in selection.files] == [1, 3]
    assert scan_lines(selection) == [(1, "a1/x.csv"), (1, "z [1].csv")]
    assert len(scan_lines(listing)) == 4


@pytest.mark.parametrize("size", [0, 4])
@pytest.mark.parametrize("by_lines", [False, True])
def test_a_file_truncated_after_listing_is_an_error(engine, tmp_path, monkeypatch, size, by_lines):
    monkeypatch.setattr("dmspark.engine.spark.files.MAX_UNSPLIT_INPUT_BYTES", 0)
    write_files(tmp_path, {"a.csv": "1\n2\n3\n4\n", "b.csv": "5\n"})
    listing = list_files(engine, str(tmp_path))
    os.truncate(tmp_path / "a.csv", size)
    with pytest.raises(dm.InputError, match=r"a\.csv changed while it was being read"):
        listing.scan_streams(read_numbered_lines, by_lines).collect()


@pytest.mark.parametrize(
    "new_content", [b"1\n" * 10, b"2\n" * 1000], ids=["truncated", "rewritten"]
)
def test_a_file_that_changes_during_the_read_is_an_error(tmp_path, new_content):
    path = tmp_path / "a.csv"
    path.write_bytes(b"1\n" * 1000)
    os.utime(path, (0, 0))

    def read_and_modify(file, stream, first_line):
        yield stream.read(10)
        path.write_bytes(new_content)
        yield stream.read(10_000)

    with ExecutionOptions().create_engine() as engine:
        dataset = list_files(engine, str(path)).scan_streams(read_and_modify, by_lines=True)
        with pytest.raises(dm.InputError, match=r"a\.csv changed while it was being read"):
            dataset.collect()


def test_a_pipe_is_refused(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(dm.InputError, match="pipe is not a regular file"):
        dm.mine_itemsets(tmp_path / "pipe", min_count=1)


@pytest.mark.parametrize(
    ("uri", "expected"),
    [
        ("s3://key:se/cret@bucket/a?.csv?region=x&scheme=http", "s3://bucket/a?.csv"),
        ("abfss://container@account/a.csv", "abfss://container@account/a.csv"),
        ("data/a?b=1", "data/a?b=1"),
    ],
)
def test_messages_omit_passwords_and_uri_options(uri, expected):
    assert redact_uri(uri) == expected
