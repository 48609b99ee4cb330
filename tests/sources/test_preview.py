from dmspark.sources.preview import preview_input
from tests.sources.tables.reading import write_file


def test_a_table_shows_its_dialect_types_and_first_records(tmp_path, engine_options):
    path = write_file(tmp_path, "Sales\nday;price;name\n" + "31/01/2024;2,5;tea\n" * 9)
    preview = preview_input(path, derive={"double": "2*price"}, **engine_options)
    assert (preview.format, preview.delimiter) == ("csv", ";")
    expected_types = {"day": "date", "price": "decimal", "name": "string", "double": "decimal"}
    assert preview.column_types == expected_types
    assert preview.inferences[-3:] == [
        ("header in line 2", "header"),
        ("column day: day first", "time_format"),
        ("column price: decimal comma", "decimal"),
    ]
    assert preview.to_arrow()["price"].to_pylist() == ["2,5"] * 5


def test_only_a_prefix_is_read(tmp_path):
    content = b"day,x\n" + b"01/02/2024,1\n" * 100_000 + b"13/02/2024,\xff\n"
    report = str(preview_input(write_file(tmp_path, content)))
    assert "column day: the first rows do not determine the order" in report


def test_lines_without_a_header_are_records(tmp_path):
    preview = preview_input(write_file(tmp_path, "1 2 3\n2\n1 3\n", "baskets.dat"))
    assert (preview.delimiter, preview.column_types) == (" ", {})
    assert preview.records["fields"].to_pylist() == [["1", "2", "3"], ["2"], ["1", "3"]]


def test_control_characters_are_escaped():
    assert str(preview_input({"k": ["a\x1b[2J\nb"]})).endswith("a\\x1b[2J\\nb")
