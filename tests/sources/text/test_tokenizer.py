import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dmspark import InputError
from dmspark.engine.files import InputFile
from dmspark.sources.text.files import TextChunk
from dmspark.sources.text.tokenizer import Dialect, tokenize_chunk


def tokenize_text(text, dialect):
    return tokenize_chunk(TextChunk(text.encode(), InputFile(0, "x.csv", 1, {}), 1), dialect)


def write_csv(rows, **format_options):
    text = io.StringIO()
    csv.writer(text, lineterminator="\n", **format_options).writerows(rows)
    return text.getvalue()


def trim_rows(rows):
    return list(filter(any, ([field.strip() for field in row] for row in rows)))


@given(
    st.lists(st.lists(st.text('ab ,;"\né\t', max_size=12), min_size=1, max_size=5), max_size=8),
    st.sampled_from(",;\t"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_fields_equal_those_that_the_csv_module_wrote(rows, delimiter, quoting):
    text = write_csv(rows, delimiter=delimiter, quoting=quoting)
    assert tokenize_text(text, Dialect(delimiter)).decode_rows(99) == trim_rows(rows)


@given(st.lists(st.lists(st.text('a,"\\', max_size=6), min_size=1, max_size=3), max_size=4))
def test_backslashes_in_standard_csv_are_literal(rows):
    assert tokenize_text(write_csv(rows), Dialect(",")).decode_rows(99) == trim_rows(rows)


@given(st.lists(st.lists(st.text("ab", max_size=70) | st.text('a \t"', max_size=3), max_size=6)))
def test_long_rows_are_split_like_short_ones(rows):
    text = write_csv([*rows, ["z" * 64]])
    assert tokenize_text(text, Dialect(",")).decode_rows(99)[:-1] == trim_rows(rows)


@given(st.text("ab07 \t\n#", max_size=60))
def test_words_equal_those_of_str_split(text):
    lines = [(number, line.split()) for number, line in enumerate(text.split("\n"), 1)]
    expected = [(number, words) for number, words in lines if words and words[0][0] != "#"]
    tokens = tokenize_text(text + "\n", Dialect(comments="#"))
    assert list(zip(tokens.lines, tokens.decode_rows(99), strict=True)) == expected


def test_quoted_words_may_contain_spaces():
    text = '"whole milk"  tea\t"5\\" pipe"\n\n12" "open\n'
    tokens = tokenize_text(text, Dialect(has_quoted_words=True))
    assert tokens.decode_rows(9) == [["whole milk", "tea", '5" pipe'], ['12"', '"open']]
    assert tokens.lines.tolist() == [1, 3]


def test_codes_survive_the_growth_of_the_hash_table():
    words = [f"{'long-' * (number % 3)}{number}" for number in range(50_000)]
    tokens = tokenize_text(" ".join(words * 2) + "\n", Dialect())
    assert tokens.words.to_pylist() == words
    assert tokens.codes.tolist() == list(range(len(words))) * 2


def test_quotes_that_do_not_enclose_a_field_are_part_of_it():
    rows = tokenize_text('12" pizza,"A" grade, "a,b" \n', Dialect(",")).decode_rows(1)
    assert rows == [['12" pizza', '"A" grade', "a,b"]]


@pytest.mark.parametrize("text", ['a\n"b,c\nd\n', 'a\n"b,c\n"d",e\n'])
def test_an_unclosed_quote_is_reported_with_its_line(text):
    with pytest.raises(InputError, match="line 2: a field opens"):
        tokenize_text(text, Dialect(","))
