"""Jobs on a stand-in for Beam's worker image, which has no package index and, unless a test says so, no compiler."""

import bz2
import gzip
import io
import json
import lzma
import tarfile
import zipfile
from importlib import metadata
from pathlib import Path

import deltalake
import fastavro
import pandas as pd
import pyarrow as pa
import pytest
from alike import assert_close
from engines import run
from mock_cloud import Cloud
from packaging.utils import canonicalize_name
from pyarrow import feather, orc, parquet
from support import ROOT, assert_same_model
from worker_image import Worker, image_packages, image_versions

import beam_nb
from beam_nb.beam.launch import staging
from beam_nb.read.files.formats import FORMATS
from beam_nb.read.files.formats.avro import _CODECS as AVRO_CODECS

pytestmark = pytest.mark.usefixtures("in_own_folder")
PENGUINS = pd.read_csv(ROOT / "data/penguins.csv").dropna()[["island", "bill_length_mm", "body_mass_g", "species"]]
TICKETS = list(pd.read_csv(ROOT / "data/tickets.csv")[["team", "text"]].head(120).itertuples(index=False))


@pytest.fixture(scope="module")
def cloud(tmp_path_factory):
    with Cloud(tmp_path_factory.mktemp("cloud")) as cloud:
        cloud.flags = [*(ROOT / "pipelines/dataflow.args").read_text().split(), f"--dataflow_endpoint={cloud.address}"]
        yield cloud
        cloud.shutdown()


@pytest.fixture(scope="module")
def worker(tmp_path_factory):
    folder = tmp_path_factory.mktemp("booted")
    worker = Worker(folder / "worker")
    worker.install(staging.write_source_package(str(folder)))
    return worker


def write_tables(folder):
    """Write the penguins in every format that has named columns, with every codec. Return the number of copies."""
    folder.mkdir()
    text = PENGUINS.to_csv(index=False).encode()
    (folder / "a.csv").write_bytes(text)
    for suffix, compress in {"gz": gzip.compress, "bz2": bz2.compress, "xz": lzma.compress}.items():
        (folder / f"rows.csv.{suffix}").write_bytes(compress(text))
    (folder / "rows.csv.zst").write_bytes(pa.compress(text, "zstd", asbytes=True))
    for method in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA):
        with zipfile.ZipFile(folder / f"{method}.zip", "w", method) as archive:
            archive.writestr("rows.csv", text)
    PENGUINS.to_excel(folder / "rows.xlsx", index=False)
    PENGUINS.to_json(folder / "rows.jsonl", orient="records", lines=True)
    PENGUINS.to_json(folder / "rows.json", orient="records")

    is_number = {name: column.dtype.kind == "f" for name, column in PENGUINS.items()}
    header = "@relation penguins\n"
    for name, column in PENGUINS.items():
        header += f"@attribute {name} {'numeric' if is_number[name] else '{' + ','.join(column.unique()) + '}'}\n"
    (folder / "rows.arff").write_text(f"{header}@data\n{PENGUINS.to_csv(index=False, header=False)}")
    fields = [{"name": name, "type": "double" if is_number[name] else "string"} for name in PENGUINS]
    schema = {"type": "record", "name": "Penguin", "fields": fields}
    for codec in AVRO_CODECS:
        with (folder / f"{codec}.avro").open("wb") as file:
            fastavro.writer(file, schema, PENGUINS.to_dict("records"), codec)

    table = pa.Table.from_pandas(PENGUINS, preserve_index=False)
    for codec in ("none", "snappy", "gzip", "brotli", "lz4", "zstd"):
        parquet.write_table(table, folder / f"{codec}.parquet", compression=codec)
    for codec in ("uncompressed", "snappy", "zlib", "lz4", "zstd"):
        orc.write_table(table, folder / f"{codec}.orc", compression=codec)
    for codec in ("uncompressed", "lz4", "zstd"):
        feather.write_feather(table, folder / f"{codec}.arrow", compression=codec)
    return len(list(folder.iterdir()))


def assert_trains_alike(cloud, rows, *flags, environment=None):
    """Train here and on the workers, and return the number of rows used."""
    env = cloud.dataflow.environment = cloud.environment | (environment or {})
    there = json.loads(run("train", rows, *flags, "--json", "--model=there.nb", *cloud.flags, env=env).stdout)
    here = json.loads(run("train", rows, *flags, "--json", "--model=here.nb", env=env).stdout)
    assert_close(here, there)
    assert_same_model(beam_nb.load("here.nb"), beam_nb.load("there.nb"))
    return there["rows"]["used"]


def assert_runs_alike(worker, rows, *flags):
    """Do the same with the whole pipeline inside one worker, which saves the seconds that Beam waits for Dataflow."""
    model = Path("there.nb").resolve()
    there = worker.python("-m", "beam_nb", "train", rows, *flags, "--json", "--model", model, text=True)
    assert there.returncode == 0, there.stderr
    run("train", rows, *flags, "--model=here.nb")
    assert_same_model(beam_nb.load("here.nb"), beam_nb.load(model))
    return json.loads(there.stdout)["rows"]["used"]


def test_the_stand_in_lacks_what_the_image_lacks(tmp_path):
    installed = {canonicalize_name(package.name) for package in metadata.distributions(path=[str(image_packages())])}
    assert installed - image_versions().keys() == {"apache-beam"}
    worker = Worker(tmp_path / "worker")
    for module in ("beam_nb", "backports.zstd", "boto3", "chardet", "cramjam", "isal", "lz4", "python_calamine"):
        assert b"ModuleNotFoundError" in worker.python("-c", f"import {module}").stderr
    with pytest.raises(RuntimeError, match="No matching distribution found for hdfs"):
        worker.install(staging.write_source_package(str(tmp_path), ["hdfs"]))


def test_tables_in_every_format_and_codec(cloud):
    n_copies = write_tables(Path("tables"))
    for path in Path("tables").iterdir():
        cloud.storage.put("my-bucket", str(path), path.read_bytes())
    assert assert_trains_alike(cloud, "gs://my-bucket/tables", "--target=species") == n_copies * len(PENGUINS)


# The formats that cannot share a run with a table: the flags, and each row's file and line.
OTHER_FORMATS = {
    "mllib": (["--format=mllib"], [("rows.txt", f"{n % 2},{n % 2 + n % 3} {n % 5}") for n in range(120)]),
    "libsvm": ([], [("rows.txt", f"{n % 2} {n % 4 + 1}:1 9:{n % 3 + 1}") for n in range(120)]),
    "fasttext": ([], [("rows.txt", f"__label__{team} {text}") for team, text in TICKETS]),
    "lines": (["--target=@stem"], [(f"{team}.txt", text) for team, text in TICKETS]),
    "documents": (["--target=@folder"], [(f"{team}/{n}.txt", text) for n, (team, text) in enumerate(TICKETS[:30])]),
}


@pytest.mark.parametrize(
    "name", sorted(FORMATS.keys() - {"arff", "arrow", "avro", "csv", "jsonl", "orc", "parquet", "xlsx"})
)
def test_every_other_format(worker, tmp_path, name):
    flags, rows = OTHER_FORMATS[name]
    for file, line in rows:
        path = tmp_path / "rows" / file
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("a") as stream:
            print(line, file=stream)
    assert assert_runs_alike(worker, tmp_path / "rows", *flags) == len(rows)


def test_a_delta_table_on_s3(cloud, s3):
    for rows in (PENGUINS, PENGUINS.head(300)):
        deltalake.write_deltalake("lake", pa.Table.from_pandas(rows, preserve_index=False), mode="overwrite")
    for path in Path("lake").rglob("*.*"):
        s3.put(f"workers/{path}", path.read_bytes())
    aws = {name: value for name, value in s3.environment.items() if name.startswith("AWS_")}
    assert assert_trains_alike(cloud, "s3://bucket/workers/lake", "--target=species", environment=aws) == 300


def altered(package, folder, old, new):
    """Return a copy of a package in which the first `old` of each binary under `carried/folder` is `new`."""
    Path("altered").mkdir(exist_ok=True)
    copy = Path("altered", Path(package).name).resolve()
    with tarfile.open(package) as source, tarfile.open(copy, "w:gz", compresslevel=1) as target:
        for member in source:
            data = source.extractfile(member).read()
            if f"/carried/{folder}" in member.name and member.name.endswith(".so"):
                data = data.replace(old, new, 1)
            target.addfile(member, io.BytesIO(data))
    return copy


FOR_ARM = b"\x03\x00\x3e\x00", b"\x03\x00\xb7\x00"  # an ELF header's type and machine
FOR_A_LATER_GLIBC = b"GLIBC_2.14\0", b"GLIBC_2.99\0"


@pytest.mark.parametrize("change", [FOR_ARM, FOR_A_LATER_GLIBC])
def test_a_library_that_cannot_run_is_asked_of_the_index(tmp_path, change):
    package = altered(staging.write_source_package(str(tmp_path), ["isal"]), "isal", *change)
    with pytest.raises(RuntimeError, match="No matching distribution found for isal=="):
        Worker(tmp_path / "worker").install(package)


def test_a_launcher_on_another_platform(tmp_path, monkeypatch):
    """Such a launcher downloads the workers' libraries, and the workers compile the kernels."""
    monkeypatch.setattr(staging, "_runs_on_workers", lambda library: False)
    worker = Worker(tmp_path / "worker", has_compiler=True)
    worker.install(altered(staging.write_source_package(str(tmp_path)), "kernels", *FOR_ARM))
    n_copies = write_tables(tmp_path / "tables")
    assert assert_runs_alike(worker, tmp_path / "tables", "--target=species") == n_copies * len(PENGUINS)
