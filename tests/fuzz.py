"""Feeds damaged files to the parsers, in a copy of the package that is built with AddressSanitizer.

Any out-of-bounds access ends the process. So does any exception but InputError, or a probability that is not one.
"""

import argparse
import gzip
import io
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
SEEDS = [
    "a,1,0,3,2,-1.25,,77.5,1e3,9\nb,0,0,1,5,12345.678,-4,.5,2,1\n" * 4,
    'x,city,note,label\n1.5,"Zürich, CH","say ""hi"" to them\nall now",a\n'
    '"$1,200",Oslo,你好 world ok then,b\n12%,,İΣ é ทดสอบ x,a\n',
    'a\tone two three four\nb\t"five six seven eight\na\tnine 10 eleven' + " twelve" * 90 + "\n",
    "x;y;label\r\n1,5;1.200,5;a\r\n-2e3;NA;b\r\nTotal;9999;\r\n",
    "0,1 2.5 3\n1,4 5 6e-3\n0,12345678901234567890 0.1234567890123456789 0\n",
    "+1 qid:3 1:2 70:0.5 2147483647:1 # note\n-1 12345678:1e3 3:1\n",
    '{"label":"a","n":{"x":1.5,"s":"\\u00e9\\ud83d\\ude00\\n"},"v":[1,2],"t":["p",null,{"k":[]}]}\n'
    '{"label":2,"v":[3,4],"n":null}\n',
    "@relation r\n@attribute t string\n@attribute 'n' real\n@attribute c {a,b}\n@data\n"
    "% c\n'it\\'s a b c',1,a\n\"x\",?,b\n",
    "@relation r\n@attribute x real\n@attribute c {'a',b}\n@data\n{0 1.5,1 b},{2}\n{} % c\n2,a,{3}\n",
    '\ufefflabel,t\na,"say \\"hi\\", go"\nb,"C:\\"\n,\n\ufeffLABEL,"t"\na,"one\nb,two\na,3"\n(3 rows)\n',
    "at,label\n2025-12-31T23:59:60.123+01:00[Europe/Paris],a\n31/12/25 3:04\u202fp.m.,b\n20251231T1504Z,a\n"
    '"Wed, 31st Dec. 2025 15:04:05 -0500 (EST)",b\n[31/Dec/2025:15:04:05 +0000],a\nWed Dec 31 15:04:05 UTC 2025,b\n'
    "2025年12月31日,a\n31.12.2025,b\n15:04,a\nNaT,b\n",
    "__label__a,some words\n__label__b,words here\n",
    "__label__a some words here\n__label__b other words\n",
    "__label__a __label__b some words here\n__label__b other words\n__label__c\t__label__a\n",
]
PIECES = [
    *(bytes([byte]) for byte in b"\"',;\t\r\n :\\{}[]-.e09\0\x1f\xff\xc3\xe4\xf0"),
    b"\\u",
    b"\xe2\x80",
    b"9" * 30,
    b"[" * 70,
]


def typed(rng, kind):
    """Typed numbers and dictionaries with gaps, uncompressed so that damage reaches the values."""
    import fastavro
    import pyarrow as pa
    import pyarrow.parquet as pq
    from pyarrow import feather

    def column(values, kind):
        return pa.array([rng.choice([*values, *[None] * has_gaps]) for _ in range(rows)], kind)

    rows, has_gaps = rng.choice([1, 7, 70, 300]), rng.random() < 0.5
    columns = [column("ab", "string"), column(["x", "Zürich", ""], "string"), column([-0.5, 3, 1e30], "double")]
    columns += [column([0, 1, 100], rng.choice(["int8", "uint16", "int64", "float"])) for _ in range(rng.randrange(9))]
    table = pa.table(columns, ["label", *(f"x{n}" for n in range(1, len(columns)))])
    file, part_rows = io.BytesIO(), rng.choice([5, 99])
    if kind == "parquet":
        pq.write_table(table, file, compression="none", row_group_size=part_rows)
    elif kind == "arrow":
        feather.write_feather(table, file, compression="uncompressed", chunksize=part_rows)
    else:
        fields = [{"name": name, "type": ["null", "string", "long", "double"]} for name in table.column_names]
        fastavro.writer(file, {"type": "record", "name": "row", "fields": fields}, table.to_pylist(), sync_interval=99)
    return file.getvalue()


def damaged(rng):
    kind = rng.choice(["text"] * 7 + ["parquet", "arrow", "avro", "gzip"])
    text = rng.choice(SEEDS).encode() * rng.choice([1, 1, 3])
    data = bytearray(text if kind == "text" else gzip.compress(text) if kind == "gzip" else typed(rng, kind))
    if kind != "text":
        for _ in range(rng.choice([0, 1, 3])):
            data[rng.randrange(len(data))] ^= 1 << rng.randrange(8)
        return bytes(data)
    for _ in range(rng.choice([1, 2, 4, 12])):
        at, size = rng.randrange(len(data) + 1), rng.choice([0, 1, 1, 3, 20, len(data)])
        data[at : at + size] = rng.choice(
            [b"", rng.choice(PIECES), rng.randbytes(2), data[at : at + size] * rng.choice([2, 9])]
        )
    return bytes(data[:50_000])


def fuzz(seed, seconds, path):
    import numpy as np
    from support import fit

    from beam_nb.errors import InputError, InputWarning
    from beam_nb.read.files import containers, rows
    from beam_nb.read.frames.dates import DateStyle
    from beam_nb.schema import Words

    warnings.simplefilter("ignore", InputWarning)  # most damaged files earn one, and they would bury a fault
    rng, deadline, files, models = random.Random(seed), time.monotonic() + seconds, 0, 0
    while time.monotonic() < deadline:
        path.write_bytes(data := damaged(rng))
        rows.CHUNK_BYTES, rows.TAIL_BYTES = rng.choice([(16, 2), (200, 30), (1 << 16, 4096)])
        containers._AHEAD_BYTES = rng.choice([32, 1 << 16])
        os.environ.pop("BEAM_NB_PORTABLE", None)
        os.environ.update({"BEAM_NB_PORTABLE": "1"} if rng.random() < 0.3 else {})
        words = Words(
            rng.choice(["symbols", "words", "whitespace", "chars"]),
            rng.randint(1, 3),
            rng.random() < 0.3,
            rng.choice([0, 0, 4]),
        )
        options = {
            "encoding": rng.choice([None, "utf-8", "latin-1"]),
            rng.choice(["plain", "plain", "boost"]): rng.random() < 0.7,
            "date_order": rng.choice([None, "dmy", "mdy"]),
            **rng.choice(
                [{}, {}, {name: getattr(words, name) for name in ("tokens", "ngrams", "binary", "hash_bits")}]
            ),
        }
        files += 1
        DateStyle("dmy", ("NA",)).read_texts(data.decode(errors="replace").replace("\n", ",").split(","))
        try:
            target = rng.choice([None, "1", "last", "@stem"])
            model = fit(
                path,
                target=target,
                block_bytes=rng.choice([90, 1 << 20, 1 << 20]),
                rejects=path.parent / "bad",
                **options,
            )
            models += 1
            text = data.decode(errors="replace")[: rng.randrange(300)]
            row = {c.name: text for c in model.schema.inputs if c.kind in ("text", "category")}
            row |= {c.name: rng.choice([0, -1e300, 0.125]) for c in model.schema.inputs if c.kind == "number"}
            model.explain_many([row], rng.choice([None, 2]))
            probabilities = model.predict_proba([row])
            model.predict_one(row)
            assert ((probabilities >= 0) & (probabilities <= 1)).all()
            assert model.schema.several_labels or np.isclose(probabilities.sum(), 1)
        except InputError:
            pass
        except BaseException:
            print(f"On {data!r} with {options} and target {target}:", file=sys.stderr)
            raise
    print(f"{files:,} damaged files, of which {models:,} gave a model; no fault.")
    assert models


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30)
    parser.add_argument("--seed", type=int, default=0)
    args, copy = parser.parse_args(), ROOT / ".cache/sanitized"
    if "libasan" in os.environ.get("LD_PRELOAD", ""):
        import beam_nb

        assert Path(beam_nb.__file__).is_relative_to(copy)
        with tempfile.TemporaryDirectory() as folder:
            return fuzz(args.seed, args.seconds, Path(folder) / "rows")
    shutil.rmtree(copy / "beam_nb", ignore_errors=True)  # or a kernel that has moved would still be built
    shutil.copytree(ROOT / "beam_nb", copy / "beam_nb", ignore=shutil.ignore_patterns("*.so"))
    for name in ("setup.py", "README.md"):
        shutil.copy2(ROOT / name, copy)
    flags = {"CFLAGS": "-fsanitize=address -fno-omit-frame-pointer", "LDFLAGS": "-fsanitize=address"}
    subprocess.run([sys.executable, "setup.py", "-q", "build_ext", "-i"], cwd=copy, env=os.environ | flags, check=True)
    runtime = [
        subprocess.check_output(["gcc", f"-print-file-name={name}"], text=True).strip()
        for name in ("libasan.so", "libstdc++.so.6")
    ]
    settings = {
        "LD_PRELOAD": " ".join(runtime),
        "ASAN_OPTIONS": "detect_leaks=0",
        "PYTHONMALLOC": "malloc",
        "PYTHONPATH": str(copy),
    }
    return subprocess.run([sys.executable, *sys.argv], env=os.environ | settings).returncode


if __name__ == "__main__":
    sys.exit(main())
