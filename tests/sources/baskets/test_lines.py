"""One basket per line."""

import pytest

from dmspark import InputError
from tests.sources.record_views import count_baskets, count_dropped, list_records, to_multiset

SHOP_BASKETS = [{"whole milk", "bread"}, {"bread"}, {"tea", "whole milk", "007"}]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", "whole milk,bread\nbread\ntea,whole milk,007"),
        ("a.csv", "whole milk;bread;\nbread;;\n;;\ntea;whole milk;007\n"),
        ("a.txt", 'whole milk, bread\n\nbread\ntea, "whole milk", 007\n'),
        ("a.tsv", "whole milk\tbread\nbread\ntea\twhole milk\t007\n"),
        ("a.jsonl", '["whole milk","bread"]\n["bread"]\nnull\n["tea","whole milk","007"]\n'),
        ("a.json", '[["whole milk","bread"],["bread"],["tea","whole milk","007"]]'),
        ("a.txt", '"whole milk" "bread"\n"bread"\n"tea" "whole milk" "007"\n'),
        ("a.csv", '"whole milk,bread"\nbread\n"tea,""whole milk"",007"\n'),
        ("a.txt", '"whole milk;bread"\n"bread"\n"tea;whole milk;007"\n'),
    ],
)
def test_common_layouts_need_no_option(write_input, name, text):
    assert count_baskets(write_input(name, text)) == to_multiset(SHOP_BASKETS)


@pytest.mark.parametrize(
    "text", ["a,b\na,c\n", "a,b\na,b\n", "a\nb\n", "a,b,c\nd\ne,f\n", "a,b,c\n", "item1\nitem2,a\n"]
)
def test_short_basket_files_are_not_detected_as_tables(write_input, text):
    expected = to_multiset(line.split(",") for line in text.split())
    assert count_baskets(write_input("a.csv", text)) == expected


@pytest.mark.parametrize(
    "text",
    [
        "order,product\n1,tea\n1,milk\n",
        "Sales\n\norder;product;units\n1;tea;1\n1;milk;2\n",
        "Item 1,Item 2,Item 3\ntea\ntea,milk\n",
        "name,type\n" + "a,name\n" * 30,
        ",a,b\n0,1,0\n1,0,1\n",
    ],
)
def test_a_possible_table_is_rejected(write_input, text):
    with pytest.raises(InputError, match=r"may be a table.*by and item.*columns.*baskets"):
        count_baskets(write_input("a.csv", text))


def test_format_and_header_resolve_a_possible_table(write_input):
    path = write_input("a.csv", "a,b\nc,d\n")
    assert count_baskets(path, format="baskets") == to_multiset(["ab", "cd"])
    assert count_baskets(path, header=False) == to_multiset(["ab", "cd"])
    assert count_baskets(path, header=True) == to_multiset(["cd"])


@pytest.mark.parametrize(
    ("header", "body", "repeat_count"),
    [
        ("itemList,,", "a,b,c\nb,,\n", 1),
        ("items", '"a,b,c"\nb\n', 1),
        ("Item 1,Item 2", "a,b,c\nb\n", 1),
        ("Values,,", "a,b,c\nb\n", 1),
        ("Einkauf", "a,b,c\nb\n", 60),
    ],
)
def test_a_short_header_is_rejected_and_both_suggestions_work(
    write_input, header, body, repeat_count
):
    path = write_input("a.csv", f"{header}\n{body * repeat_count}")
    with pytest.raises(InputError, match=r"may be a header.*header=True.*header=False"):
        count_baskets(path)
    baskets = ["abc", "b"] * repeat_count
    assert count_baskets(path, header=True) == to_multiset(baskets)
    first_basket = filter(None, header.split(","))
    assert count_baskets(path, header=False) == to_multiset([first_basket, *baskets])


def test_quoted_lines_are_split_under_each_suggested_option(write_input):
    path = write_input("a.csv", '"a,b"\n"c,d"\n"c,e"\n')
    with pytest.raises(InputError, match=r'format="baskets".*header=True'):
        count_baskets(path)
    assert count_baskets(path, format="baskets") == to_multiset(["ab", "cd", "ce"])
    assert count_baskets(path, header=True) == to_multiset(["cd", "ce"])
    unsplit = to_multiset([{"a,b"}, {"c,d"}, {"c,e"}])
    assert count_baskets(path, format="baskets", item_separator="") == unsplit


@pytest.mark.parametrize(
    ("before", "after", "dropped_count"),
    [
        ("Till 4, March\n\n", "", 1),
        ("# exported today\n", "", 1),
        ("```csv\n", "```\n", 2),
        ("The baskets are:\n\n```\n", "```\nThat is all of them.\n", 4),
        ("", "(30 rows)\n", 1),
        ("", "Total,30,\n", 1),
        ("", "\nExported on 2026-03-01, 10:00\n", 1),
        ("Till 4\n\n", "\nConfidential\n", 2),
    ],
)
def test_titles_fences_and_footers_are_dropped_and_counted(
    write_input, before, after, dropped_count
):
    path = write_input("a.csv", before + "a,b,c\nb\n" * 15 + after)
    assert count_baskets(path) == to_multiset(["abc", "b"] * 15)
    assert count_dropped("baskets", path).total() == dropped_count
    assert count_baskets(path, format="baskets").total() == 30 + dropped_count


def test_an_item_named_like_a_footer_is_retained(write_input):
    baskets = [{"total", "a"}, {"a"}, {"total"}]
    assert count_baskets(write_input("a.csv", "total,a\na\ntotal\n")) == to_multiset(baskets)


def test_comments_are_skipped_only_among_integers(write_input):
    integers = write_input("a.dat", "@CONVERTED\n1 02 \n\n2\n")
    assert count_baskets(integers) == to_multiset([{"1", "02"}, {"2"}])
    tags = write_input("a.txt", "#sale #new\n#new\n")
    assert count_baskets(tags) == to_multiset([{"#sale", "#new"}, {"#new"}])


def test_spmf_names_replace_the_codes_of_their_own_file(write_input, tmp_path, engine_options):
    unused = "".join(f"@ITEM={code}=page, {code}\n" for code in range(10, 20_000))
    write_input("a.txt", f"@CONVERTED_FROM_TEXT\n{unused}@ITEM=1=tea\n1 9\n@ITEM=2=jam\n1 2\n")
    write_input("b.txt", "@ITEM=1=jam\n@ITEM=2=mug\n@ITEM=3=mug\n1 2 3\n")
    expected = [{"tea", "9"}, {"tea", "jam"}, {"jam", "mug (2)", "mug (3)"}]
    assert count_baskets(tmp_path, **engine_options) == to_multiset(expected)


def test_a_headerless_indicator_matrix_is_rejected_and_the_suggestion_works(write_input):
    path = write_input("a.csv", "1,0,1\n0,1,1\n")
    with pytest.raises(InputError, match="set matrix and header=False"):
        count_baskets(path)
    assert count_baskets(path, matrix=True, header=False) == to_multiset(["13", "23"])


def test_case_is_preserved_unless_ignore_case_is_set(write_input):
    path = write_input("a.csv", "Tea,tea\nTea\n")
    assert count_baskets(path) == to_multiset([{"Tea", "tea"}, {"Tea"}])
    assert count_baskets(path, ignore_case=True) == to_multiset([{"tea"}] * 2)


def test_keys_are_line_numbers(write_input):
    records = list_records("baskets", write_input("a.csv", "a,b\n\na\n"))
    assert [record[:2] for record in records] == [((1,), ["a", "b"]), ((3,), ["a"])]


@pytest.mark.parametrize("options", [{"weight": "n"}, {"where": "n>1"}])
def test_options_that_refer_to_columns_are_rejected(write_input, options):
    with pytest.raises(InputError, match="needs a table with columns"):
        count_baskets(write_input("a.csv", "a,b\na\n"), **options)
