"""Very many classes, and very long lines."""

import pytest
from support import fit

from beam_nb.counts.builder import ThreadAccumulator


def many_classes(write, classes):
    return write("a.csv", "label,x,y\n" + "".join(f"c{n % classes},{n % 7},{n % 5}\n" for n in range(2 * classes)))


def test_too_many_classes_are_refused_before_they_are_summed(nb, write, monkeypatch):
    summed = set()
    add = ThreadAccumulator.add
    monkeypatch.setattr(
        ThreadAccumulator, "add", lambda accumulator, b, used: (summed.update(b.label_names), add(accumulator, b, used))
    )
    monkeypatch.setattr("beam_nb.limits.MAX_MODEL_BYTES", 400 * 2 * 96)
    monkeypatch.setattr("beam_nb.read.files.reader.rows_for", lambda _: 10)
    flags = "--target", "label", "--family", "gaussian", "--model", "m.nb"
    assert "larger than the limit" in nb.error("train", many_classes(write, 401), *flags)
    assert len(summed) <= 25
    result = nb.json("train", many_classes(write, 350), *flags)
    assert (result["rows"]["used"], len(result["classes"])) == (700, 350)


@pytest.mark.parametrize("position", [0, 1, 50, 100])
def test_a_line_longer_than_the_preview(write, position):
    lines = [f"{'ab'[n % 2]}\tsome words go w{n} here\n" for n in range(100)]
    lines.insert(position, "a\t" + "long " * 1_000_000 + "\n")
    model = fit(write("a.tsv", "".join(lines)), plain=True)
    assert model.class_counts == {"a": 51, "b": 50}
    assert [row["count"] for row in model.to_arrow().to_pylist() if row["value"] == "long"] == [1_000_000]
