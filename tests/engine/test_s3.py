"""s3:// input and output, against a moto server on loopback."""

import uuid
from urllib.parse import urlencode

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from moto.server import ThreadedMotoServer
from pyarrow import fs

import dmspark as dm
from tests.engine.inputs import count_values
from tests.result_views import get_itemset_counts

REGION = "us-east-1"
ACCESS_KEY, SECRET_KEY = "dummy-key", "dummy-secret"


@pytest.fixture(scope="module")
def endpoint():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("AWS_ACCESS_KEY_ID", ACCESS_KEY)
        patch.setenv("AWS_SECRET_ACCESS_KEY", SECRET_KEY)
        patch.setenv("AWS_DEFAULT_REGION", REGION)
        server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
        server.start()
        address = "{}:{}".format(*server.get_host_and_port())
        # A URI that lost its options must still reach only this server.
        patch.setenv("AWS_ENDPOINT_URL", f"http://{address}")
        yield address
        server.stop()


class S3Bucket:
    def __init__(self, endpoint):
        self.name = f"bucket-{uuid.uuid4().hex}"
        self._options = {"endpoint_override": endpoint, "scheme": "http", "region": REGION}
        self.filesystem = fs.S3FileSystem(
            access_key=ACCESS_KEY,
            secret_key=SECRET_KEY,
            allow_bucket_creation=True,
            **self._options,
        )
        self.filesystem.create_dir(self.name)

    def get_uri(self, key, credentials=""):
        return f"s3://{credentials}{self.name}/{key}?{urlencode(self._options)}"

    def write_text(self, key, text):
        with self.filesystem.open_output_stream(f"{self.name}/{key}") as stream:
            stream.write(text.encode())

    def list_keys(self):
        entries = self.filesystem.get_file_info(fs.FileSelector(self.name, recursive=True))
        return sorted(info.path.partition("/")[2] for info in entries if info.is_file)


@pytest.fixture
def bucket(endpoint):
    return S3Bucket(endpoint)


@pytest.mark.parametrize(
    ("key", "expected"),
    [
        ("in", {"a": 1, "b": 1, "c": 1}),
        ("in/", {"a": 1, "b": 1, "c": 1}),
        ("in/day=1/part 0.csv", {"a": 1}),
        ("in/day=?/*.csv", {"a": 1}),
        ("in/**/*.csv", {"a": 1, "c": 1}),
        ("*/day=2", {"b": 1, "c": 1}),
    ],
)
def test_objects_prefixes_and_globs_are_read(bucket, key, expected):
    bucket.write_text("in/day=1/part 0.csv", "k,n\na,1\n")
    bucket.write_text("in/day=2/0.csv.gz", "k,n\nb,1\n")
    bucket.write_text("in/day=2/more/0.csv", "k,n\nc,1\n")
    bucket.write_text("in/_temporary/0.csv", "k,n\nd,1\n")
    assert count_values(bucket.get_uri(key), "k") == expected


def test_partitioned_parquet_is_read(bucket):
    for day, keys in [(1, ["a"]), (2, ["a", "b"])]:
        path = f"{bucket.name}/in/day={day}/0.parquet"
        pq.write_table(pa.table({"k": keys}), path, filesystem=bucket.filesystem)
    assert count_values(bucket.get_uri("in"), "day") == {"1": 1, "2": 2}


def test_a_result_is_written_and_loaded_again(bucket):
    bucket.write_text("baskets.txt", "a b\na\n")
    result = dm.mine_itemsets(bucket.get_uri("baskets.txt"), min_count=1)
    result.write(bucket.get_uri("out.parquet"))
    result.write(bucket.get_uri("out.csv"))
    loaded = dm.load(bucket.get_uri("out.parquet"))
    assert get_itemset_counts(loaded) == {("a",): 2, ("b",): 1, ("a", "b"): 1}
    assert bucket.list_keys() == ["baskets.txt", "out.csv", "out.parquet"]
    with pytest.raises(dm.InputError, match="exists"):
        result.write(bucket.get_uri("out.csv"))


def test_credentials_in_a_uri_reach_neither_messages_nor_results(bucket, tmp_path):
    credentials = f"{ACCESS_KEY}:{SECRET_KEY}@"
    with pytest.raises(dm.InputError) as error:
        dm.mine_itemsets(bucket.get_uri("missing.csv", credentials), min_count=1)
    assert str(error.value) == f"no such file or directory: s3://{bucket.name}/missing.csv"

    bucket.write_text("in.csv", "k,n\na,1\n")
    uri = bucket.get_uri("in.csv", credentials)
    with pytest.raises(dm.InputError, match="absent") as error:
        dm.mine_itemsets(uri, by="absent", item="k", min_count=1)
    assert SECRET_KEY not in str(error.value)
    dm.mine_itemsets(uri, by="n", item="k", min_count=1).write(tmp_path / "out.parquet")
    assert SECRET_KEY not in str(pq.read_metadata(tmp_path / "out.parquet").metadata)


def test_workers_write_and_replace_a_directory(bucket):
    output = bucket.get_uri("itemsets/")
    dm.mine_itemsets([["a", "b"], ["a"]], min_count=1, output=output)
    dm.mine_itemsets([["a", "b"], ["a"]], min_count=2, output=output, overwrite=True)
    assert get_itemset_counts(dm.load(output)) == {("a",): 2}
    marker, manifest, part = bucket.list_keys()
    assert (marker, manifest) == ("itemsets/_SUCCESS", "itemsets/_dmspark/manifest.json")
    assert part.endswith(".parquet")
