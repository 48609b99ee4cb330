"""Trees from XML and JSON documents."""

import gzip
import json
from collections import Counter

import pytest

from dmspark import InputError, LimitError
from dmspark.sources.text.json_depth import MAX_JSON_DEPTH
from dmspark.sources.xml_parser import MAX_TOKEN_LENGTH
from tests.sources.record_views import count_dropped, list_records, list_trees

SHOP_XML = """<?xml version="1.0" encoding="ISO-8859-1"?>
<shop xmlns:s="urn:shop"><name>Café</name>
  <day><s:order z="1" a=""><line> thé </line>text<line><order/></line></s:order></day>
  <order/>
</shop>""".encode("latin-1")
OBJECTS = [
    {"z": None, "b": [{"y": 1.5, "x": True}, {}], "a": ["p", ["q"]], "c": []},
    {"c": [], "a": ["p", "q"], "b": [{"x": True, "y": 1.5}, {}], "z": None},
]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.xml", "<a>\n<b>\n</a>", "line 3, column 3: invalid XML"),
        ("a.xml", "<a>\n<b/>", "line 2, .* invalid XML"),
        ("a.jsonl", '{"a": 1}\n{"a": }\n', "line 2, column 7: invalid JSON"),
        ("a.json", '[\n{"a": 1},\n{"a" 1}]', "line 3, column 6: invalid JSON"),
    ],
)
def test_a_syntax_error_is_reported_with_its_location(name, text, message, write_input):
    with pytest.raises(InputError, match=f"{name}, {message}"):
        list_trees(write_input(name, text))


def test_xml_records_are_the_outermost_elements_of_that_name(write_input, engine_options):
    path, options = write_input("a.xml", SHOP_XML), {"record": "order", **engine_options}
    assert list_trees(path, **options) == ["order(line, line(order))", "order"]
    with_values = ["order(@a, @z(1), line(thé), line(order))", "order"]
    assert list_trees(path, values=True, **options) == with_values


def test_each_of_several_documents_is_a_tree(write_input, tmp_path):
    for name in "ab":
        write_input(f"{name}.xml", f"<{name}><x/><x/></{name}>")
        write_input(f"{name}.json", json.dumps({name: [{"x": 1}, {}]}, indent=1))
    assert list_trees(tmp_path / "*.xml") == ["a(x, x)", "b(x, x)"]
    assert list_trees(tmp_path / "*.json") == ["$(a(x), a)", "$(b(x), b)"]


@pytest.mark.parametrize(
    ("name", "text"), [("a.xml", "<r><row/><row/></r>"), ("a.json", '{"n": 2, "row": [{}, {}]}')]
)
def test_one_document_with_many_records_needs_the_record_option(name, text, write_input):
    path = write_input(name, text)
    with pytest.raises(InputError, match=r"set record .* such as row"):
        list_trees(path)
    with pytest.raises(InputError, match=r"has no \w+ rows"):
        list_trees(path, record="rows")
    assert list_trees(path, record="row") == ["row", "row"]


def test_external_entities_are_counted_and_never_loaded(write_input):
    external = write_input("external.txt", "<loaded/>")
    doctype = f'<!DOCTYPE a SYSTEM "{external}" [<!ENTITY x SYSTEM "{external.as_uri()}">]>'
    path = write_input("a.xml", f"{doctype}<a><b>&x;</b></a>")
    assert list_trees(path, values=True) == ["a(b)"]
    assert count_dropped("trees", path) == {"references to external XML entities": 1}


def test_html_entities_stand_in_for_an_external_dtd(write_input):
    doctype = '<!DOCTYPE a SYSTEM "a.dtd" [<!ENTITY euro "EUR">]>'
    path = write_input("a.xml", f'{doctype}<a k="caf&eacute;">K&ouml;ln &amp; &euro;</a>')
    assert list_trees(path, values=True) == ["a(@k(café), Köln & EUR)"]


def test_an_undeclared_entity_is_rejected_only_if_values_are_read(write_input):
    path = write_input("a.xml", '<!DOCTYPE a SYSTEM "a.dtd">\n<a>&company;</a>')
    assert list_trees(path) == ["a"]
    with pytest.raises(InputError, match="line 2: the entity &company; is not declared"):
        list_trees(path, values=True)


def test_exponential_entity_expansion_is_rejected(write_input):
    entities = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(10))
    path = write_input("a.xml", f'<!DOCTYPE a [<!ENTITY e0 "ha">{entities}]><a>&e10;</a>')
    with pytest.raises(InputError, match="invalid XML"):
        list_trees(path)


def write_oversized_xml(write_input, template):
    text = template.format("x" * (MAX_TOKEN_LENGTH * 5 // 4))
    return write_input("a.xml.gz", gzip.compress(text.encode(), compresslevel=1))


@pytest.mark.parametrize("template", ["<a>{}</a>", "<a><![CDATA[{}]]></a>"])
def test_oversized_xml_text_is_rejected_only_if_values_are_read(write_input, template):
    path = write_oversized_xml(write_input, template)
    with pytest.raises(LimitError, match=r"line 1: an XML text is longer .* omit values"):
        list_trees(path, values=True)
    assert list_trees(path) == ["a"]


@pytest.mark.parametrize("template", ['<a k="{}"/>', "<a><!--{}--></a>", "<{}/>"])
def test_an_oversized_xml_token_is_rejected(write_input, template):
    with pytest.raises(LimitError, match="an XML tag or comment is longer"):
        list_trees(write_oversized_xml(write_input, template))


def test_long_documents_are_split_into_batches_of_complete_records(write_input):
    xml_path = write_input("a.xml", "<r>" + "<a><b/><c/></a>" * 5000 + "</r>")
    json_path = write_input("a.json", json.dumps({"a": [{"c": 1, "b": 2}] * 5000}))
    for path in (xml_path, json_path):
        assert Counter(list_trees(path, record="a", memory="1MB")) == {"a(b, c)": 5000}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.jsonl", "\n\n".join(map(json.dumps, OBJECTS))),
        ("a.json", "\n".join(map(json.dumps, OBJECTS))),
        ("a.jsonl", json.dumps(OBJECTS, indent=2)),
        ("a.log", "\n".join(json.dumps(value, indent=2) for value in OBJECTS)),
    ],
)
def test_json_keys_are_sorted_in_every_file_layout(name, text, write_input, engine_options):
    expected = "$(a(p, q), b(x(true), y(1.5)), b, c, z)"
    assert list_trees(write_input(name, text), values=True, **engine_options) == [expected] * 2


def test_equal_json_numbers_are_one_label(write_input):
    path = write_input("a.jsonl", '{"a": [1, 1.0, 1e0, 0.50, NaN, 12345678901234567890]}')
    assert list_trees(path, values=True) == ["$(a(1, 1, 1, 0.5, 12345678901234567890))"]


def test_documents_are_read_from_lists_and_from_fields():
    expected = ["$(a, b(x, y), b, c, z)"] * 2
    assert list_trees(OBJECTS) == expected
    assert (
        list_trees({"id": [1, 2], "body": list(map(json.dumps, OBJECTS))}, item="body") == expected
    )
    assert list_trees(["<a><b/></a>", "<c/>"]) == ["a(b)", "c"]


@pytest.mark.parametrize("name", ["a.json", "a.jsonl"])
@pytest.mark.parametrize(("opening", "closing"), [('{"a":', "}"), ("[", "]")])
def test_json_is_read_up_to_the_nesting_limit_and_rejected_beyond(
    write_input, name, opening, closing
):
    def write_nested(depth):
        return write_input(name, f'{opening * (depth - 1)}{{"b":"[["}}{closing * (depth - 1)}')

    ((_, labels, _, _),) = list_records("trees", write_nested(MAX_JSON_DEPTH))
    assert labels[-1] == "b"
    for depth in (MAX_JSON_DEPTH + 1, 100_000):
        with pytest.raises(LimitError, match=r"line 1: .*nest"):
            list_trees(write_nested(depth))


def test_public_documents_have_their_expected_record_count(data_directory):
    mondial = data_directory / "files/mondial-3.0.xml"
    assert len(list_trees(mondial, record="country")) == mondial.read_text().count("<country ")
    countries = data_directory / "files/countries-small.json"
    assert len(list_trees(countries)) == len(countries.read_text().splitlines())
