import errno
import os
import stat
from concurrent.futures import ThreadPoolExecutor

import pyarrow.parquet as pq
import pytest

import dmspark as dm
from dmspark.results.output import detect_output_format, open_atomic_writer, replace_file_name
from dmspark.results.result import OUTPUT_EXTENSIONS, Result


def list_directory(directory):
    return {path.name: path.read_text() for path in directory.iterdir()}


def test_a_file_is_replaced_only_with_overwrite(itemsets, tmp_path):
    path = tmp_path / "out.csv"
    path.write_text("original")
    with pytest.raises(dm.InputError, match="exists"):
        itemsets.write(path)
    assert path.read_text() == "original"
    itemsets.write(path, overwrite=True)
    assert path.read_text().startswith('"items"')


def test_a_failed_write_leaves_the_previous_file(itemsets, tmp_path, monkeypatch):
    def write_partially(result, stream, extension):
        stream.write(b"partial")
        raise OSError("disk full")

    monkeypatch.setattr(Result, "write_to", write_partially)
    (tmp_path / "out.csv").write_text("original")
    with pytest.raises(dm.InputError, match="disk full"):
        itemsets.write(tmp_path / "out.csv", overwrite=True)
    assert list_directory(tmp_path) == {"out.csv": "original"}


def test_a_full_disk_reported_at_sync_leaves_the_previous_file(itemsets, tmp_path, monkeypatch):
    def fail_sync(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", fail_sync)
    (tmp_path / "out.parquet").write_text("original")
    with pytest.raises(dm.InputError, match=r"cannot write .*out\.parquet.*the disk is full"):
        itemsets.write(tmp_path / "out.parquet", overwrite=True)
    assert list_directory(tmp_path) == {"out.parquet": "original"}


@pytest.mark.parametrize("file_name", ["a.csv", "a.jsonl.gz", "a.parquet", "a.html"])
def test_a_full_disk_is_reported_in_every_format(tmp_path, monkeypatch, file_name):
    def fail_write(data):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def open_full_file(*arguments, **options):
        stream = open(*arguments, **options)  # noqa: SIM115
        stream.write = fail_write
        return stream

    monkeypatch.setattr("dmspark.results.output.open", open_full_file, raising=False)
    with pytest.raises(dm.InputError, match="the disk is full"):
        dm.mine_itemsets([["a"]], min_count=1).write(tmp_path / file_name)
    assert list_directory(tmp_path) == {}


@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_overwriting_preserves_a_symlink_and_the_file_mode(itemsets, tmp_path, mode):
    target, link = tmp_path / "target.csv", tmp_path / "link.csv"
    target.touch()
    target.chmod(mode)
    link.symlink_to(target.name)
    itemsets.write(link, overwrite=True)
    assert link.is_symlink()
    assert target.read_text().startswith('"items"')
    assert stat.S_IMODE(target.stat().st_mode) == mode


def test_a_new_file_has_the_default_or_the_requested_mode(tmp_path):
    (tmp_path / "reference").touch()
    for name, mode in (("default", None), ("private", 0o600)):
        with open_atomic_writer(tmp_path / name, False, mode) as stream:
            stream.write(b"x")
    modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in tmp_path.iterdir()}
    assert (modes["default"], modes["private"]) == (modes["reference"], 0o600)


def test_a_named_pipe_is_written_and_not_replaced(itemsets, tmp_path):
    os.mkfifo(pipe := tmp_path / "out.csv")
    with ThreadPoolExecutor(1) as pool:
        reader = pool.submit(pipe.read_text)
        itemsets.write(pipe, overwrite=True)
    assert reader.result().startswith('"items"')
    assert pipe.is_fifo()


def test_uri_options_are_not_part_of_the_file_name():
    uri = "s3://bucket/out/rules.csv.gz?endpoint_override=127.0.0.1:1/a.html"
    assert detect_output_format(uri, OUTPUT_EXTENSIONS) == ".csv"
    assert replace_file_name(uri, "a b") == uri.replace("rules.csv.gz", "a%20b")
    assert detect_output_format("why?.jsonl", OUTPUT_EXTENSIONS) == ".jsonl"
    with pytest.raises(dm.InputError, match="unsupported file extension"):
        detect_output_format("a.parquet.gz", OUTPUT_EXTENSIONS)


def test_a_file_uri_is_written_and_loaded(itemsets, tmp_path):
    itemsets.write(uri := (tmp_path / "a b.parquet").as_uri())
    assert len(dm.load(uri)) == len(itemsets)


def test_an_input_of_the_job_is_never_replaced(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "parts").mkdir()
    inputs = {"parts/a.csv": "k,x\na,1\n", "groups.csv": "k,group\na,g\n"}
    for name, text in inputs.items():
        (tmp_path / name).write_text(text)
    (tmp_path / "link.csv").symlink_to("parts/a.csv")
    cube = dm.build_cube("parts", dimensions=["k"], hierarchy={"k": "groups.csv"})
    itemsets = dm.mine_itemsets("parts/*.csv", by="x", item="k", taxonomy="groups.csv", min_count=1)
    for result in (cube, cube.pivot("k"), itemsets, itemsets.rules()):
        for path in (*inputs, "link.csv", (tmp_path / "groups.csv").as_uri()):
            with pytest.raises(dm.InputError, match="is an input"):
                result.write(path, overwrite=True)
    assert {name: (tmp_path / name).read_text() for name in inputs} == inputs


def test_the_input_of_another_job_may_be_replaced(itemsets, tmp_path):
    (path := tmp_path / "baskets.csv").write_text("a,b\n")
    dm.mine_itemsets(path, min_count=1)
    dm.mine_itemsets([["c"]], min_count=1).write(path, overwrite=True)
    assert path.read_text().startswith('"items"')


def test_stored_files_and_reports_contain_no_local_path(tmp_path):
    (facts := tmp_path / "facts.csv").write_text("k,y\n" + "a,u\nb,v\n" * 3)
    (groups := tmp_path / "groups.csv").write_text("k,group\na,g\nb,h\n")
    hierarchy = {"hierarchy": {"k": groups}}
    results = [
        dm.mine_rules(facts, columns="all", min_count=1, checkpoint=tmp_path / "c", **hierarchy),
        dm.mine_itemsets(
            facts, by="y", item="k", min_count=1, taxonomy=groups, join=[(groups, "k")]
        ),
        dm.build_cube(facts, dimensions=["k"], **hierarchy),
        dm.build_cube(facts, dimensions=["group"], join=[(groups, "k")]),
        dm.summarize(facts, **hierarchy),
        dm.train(facts, target="y", join=[(groups, "k")]),
    ]
    (output_directory := tmp_path / "out").mkdir()
    for index, result in enumerate(results):
        result.stats.notes.append(f"{facts}, line 2: a note")
        result.write(output_directory / f"{index}.parquet")
        assert (
            dm.load(output_directory / f"{index}.parquet").stats.notes[-1].startswith("facts.csv")
        )
    for path in output_directory.iterdir():
        assert tmp_path.name not in str(pq.read_metadata(path).metadata), path.name
    results[3].write(tmp_path / "report.html")
    assert tmp_path.name not in (tmp_path / "report.html").read_text()
