"""Seeded mutation of tables and options. Run it with NUMBA_BOUNDSCHECK=1.

Usage: python mutation.py DIRECTORY ROUNDS [SEED]
"""

import random
import sys
from collections import Counter
from contextlib import suppress
from pathlib import Path

from reading import collect_column, open_test_table

from dmspark import InputError
from dmspark.sources.values.numbers import create_number_converter
from dmspark.sources.values.times import create_timestamp_converter

CSV = (
    'k,x,t\n,kg,\n"a ""b""",1.5,31/01/2024 14:30:05.25+01:00\n'
    + '"c\nd","(1,234.00)",1 Feb 24\n' * 3
    + "c,5%,2024-01-31\nc Total,,3\nTotal,7,\n(4 rows)\n"
)
SAMPLES = {
    "a.csv": CSV,
    "a.tsv": 'k\tx\tt\n"a\t1\t9:05\nb"\t2,5\t10:30 pm\n' * 3,
    "a.txt": '"k" "x" "t"\n"1" "a \\"b" 1 20240131\n"2" c 2 20240201\n',
    "a.arff": "@attribute k {a,'b c'}\n@attribute x real\n@data\na,1 % c\n'b c'\t?\n",
    "b.arff": "@attribute k {a,'b c'}\n@attribute x real\n@data\n{0 'b c', 1 2}\n{}\n",
    "a.jsonl": '{"k":"a","x":1,"t":"2024-01-31","l":[[1],{"m":NaN}]}\n{"k":null,"x":2.5}\n',
    "a.json": '[{"k":["a"],"x":18446744073709551615},\n{"k":[],"x":1}]\n',
}
OPTIONS = {
    "where": "x>=1.5 or k not in (a, 'b,c') and t<2024-02-01 10:00",
    "time_format": "%a %d/%m/%Y %I:%M:%S.%f %p %z",
    "derive": '-(x+1.5e2)*"x"/2',
    "missing": "-200,0",
}
OPTION_TABLE = {"k": ["a", "b"], "x": ["1.5", "2"], "t": ["31/01/2024 14:30", None]}
FRAGMENTS = [*"\"'\\,;|\t\n\r %{}[]()-+.:/*=<0179eé\0", "", "Total", "9" * 40, "e999", "\\ud800"]


def mutate_text(rng, text):
    for _ in range(rng.randint(1, 4)):
        start = rng.randrange(len(text) + 1)
        end = start + rng.choice([0, 0, 1, 1, 3, 20])
        fragment = rng.choice([rng.choice(FRAGMENTS), text[rng.randrange(len(text) + 1) :][:9]])
        text = text[:start] + fragment + text[end:]
    return text


def read_everything(data, **options):
    with open_test_table(data, workers=1, **options) as table:
        for name in table.names:
            collect_column(table, name)
            table.infer_type(name)
            for create_converter in (create_number_converter, create_timestamp_converter):
                with suppress(InputError):
                    collect_column(table, name, create_converter(table, name, exact=True))


def run_mutations(directory, round_count, seed):
    rng, outcomes = random.Random(seed), Counter()
    for _ in range(round_count):
        name, option = rng.choice(list(SAMPLES)), rng.choice(list(OPTIONS))
        text, value = mutate_text(rng, SAMPLES[name]), mutate_text(rng, OPTIONS[option])
        (path := directory / name).write_bytes(text.encode())
        for data, options in [
            (path, {"header": rng.choice([None, None, False])}),
            (OPTION_TABLE, {option: {"y": value} if option == "derive" else value}),
        ]:
            try:
                read_everything(data, **options)
                outcomes["accepted"] += 1
            except InputError:
                outcomes["rejected"] += 1
            except Exception as error:
                error.add_note(f"{name}: {text!r}" if data is path else repr(options))
                raise
    print(outcomes["accepted"], outcomes["rejected"])


if __name__ == "__main__":
    run_mutations(Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3]) if sys.argv[3:] else 0)
