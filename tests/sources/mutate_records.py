"""Read seeded mutations of valid record files; only a result or an InputError is acceptable.

Usage: python tests/sources/mutate_records.py DIRECTORY MUTATION_COUNT [SEED]
"""

import random
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
from record_views import read_batches

from dmspark import InputError

LOG_OPTIONS = {"by": "k", "time": ["t", "n"], "item": "i"}
XES_EVENT = (
    '<event><string key="concept:name" value="a"/>'
    '<date key="time:timestamp" value="2026-01-01"/></event>'
)
#: (record type, file name, options, valid content)
SAMPLES = [
    ("baskets", "a.csv", {}, 'a,b\n"a",c,"d,e"\n\nb\n(3 rows)\n'),
    ("baskets", "a.csv", {"header": True}, '```\nitems\n"a,b"\n"b,""c"""\n```\n'),
    ("baskets", "a.txt", {}, "@ITEM=1=é\n1 2\n# c\n2 3\n"),
    ("baskets", "a.csv", {"item": "i"}, 'i\n"[""a"", 1]"\n[\'a\' \'b\\\'\']\n"{a,NULL}"\n'),
    ("baskets", "a.csv", {"by": "k", "item": "i", "weight": "n"}, "k,i,n\n1,a,2\nNaN,b,1\n1,c,2\n"),
    ("baskets", "a.csv", {"matrix": True}, "a,b\n1,0\n,yes\n"),
    ("sequences", "a.txt", {}, "<1> 1 2 -1 <3> 3 -1 -2\n# c\n<0> 3 -1 -2\n"),
    ("sequences", "a.txt", {"format": "spmf"}, "1 -1 -2\n"),
    ("sequences", "a.txt", {"format": "cspade"}, "1 10 2 a b\n1 15 1 c\n"),
    ("sequences", "a.csv", LOG_OPTIONS, "k,t,n,i\n1,1.5,2,a\n1,1.5,1,b\n2,3,1,a\n"),
    ("sequences", "a.xes", {}, f"<log><trace>{XES_EVENT * 2}</trace></log>"),
    ("trees", "a.txt", {}, "0 0;\n"),
    ("trees", "a.txt", {}, "0 0 3 A B -1\n1 1 1 C\n"),
    ("trees", "a.txt", {"format": "zaki"}, "A;B;-1;\nC\n"),
    ("trees", "a.txt", {"format": "brackets"}, 'A(B(C), "D\\"é")\nA()\n'),
    (
        "trees",
        "a.csv",
        {"by": "k", "node": "n", "parent": "p", "item": "i"},
        "k,n,p,i\n1,1,,A\n1,2,1,B\n1,3,2,C\n",
    ),
    ("trees", "a.xml", {"values": True}, '<!DOCTYPE a SYSTEM "a"><a k="1">&uuml;<b/></a>'),
    ("trees", "a.jsonl", {"values": True}, '{"a": [1, {"b": "\\u00e9"}]}\n{"c": null}\n'),
]
INSERTIONS = [
    *(bytes([byte]) for byte in b" \t\n\r,;|\"'\\()[]{}<>#@-019\0\xff"),
    b"-1",
    b"-2",
    b"9" * 25,
]


def mutate_bytes(data, generator):
    for _ in range(generator.randint(1, 3)):
        start = generator.randint(0, len(data))
        end = start + generator.choice([0, 0, 1, 1, 3, len(data)])
        source = generator.randint(0, len(data))
        replacement = generator.choice(
            [b"", generator.choice(INSERTIONS), data[source : source + 6]]
        )
        data = data[:start] + replacement + data[end:]
    return data


def validate_batch(record_type, batch):
    """Assert the invariants that the mining kernels rely on."""
    assert (batch.offsets[0], batch.offsets[-1]) == (0, len(batch.labels))
    assert (np.diff(batch.offsets) >= 0).all()
    assert len(batch.keys) == len(batch.get_weights()) == len(batch.offsets) - 1
    batch.labels.validate(full=True)
    for marks in np.split(batch.marks, batch.offsets[1:-1]):
        if record_type == "sequences":
            assert (np.diff(marks) >= 0).all()
        elif record_type == "trees":
            assert (marks >= 0).all()
            assert (np.diff(marks, prepend=-1) <= 1).all()


def run_mutations(directory, mutation_count, seed):
    generator = random.Random(seed)
    for record_type, name, options, text in SAMPLES:
        original = text.encode()
        for data in [original, *(mutate_bytes(original, generator) for _ in range(mutation_count))]:
            (directory / name).write_bytes(data)
            try:
                with suppress(InputError):
                    for batch in read_batches(
                        record_type, directory / name, True, workers=1, **options
                    ):
                        validate_batch(record_type, batch)
            except Exception as error:
                error.add_note(f"{record_type} from {name} with {options}: {data!r}")
                raise


if __name__ == "__main__":
    run_mutations(Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3]) if sys.argv[3:] else 0)
