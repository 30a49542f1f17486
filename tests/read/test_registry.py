"""The registry of formats."""

from toy_format import Arrows

from beam_nb.read.files.formats import FORMATS


def test_a_format_is_one_module_and_one_line(nb, write, monkeypatch):
    monkeypatch.setitem(FORMATS, "arrows", Arrows)
    train = write("train", "spam <- win cash, now / ham <- lunch, at noon / spam <- cash, prize / ham <- see, you")
    assert "--format arrows" in nb.ok("train", train, "--model", "m.nb").err
    new = write("new", "? <- cash / ? <- noon, you")
    for flags in ([], ["--format", "arrows"]):
        assert [row["prediction"] for row in nb.lines("predict", new, "--model", "m.nb", *flags)] == ["spam", "ham"]


def test_an_unknown_format_is_refused_with_the_known_ones(nb, write):
    assert "'cvs' is not one of csv, arff" in nb.error(
        "train", write("a", "label,x / a,1"), "--format", "cvs", "--model", "m.nb"
    )
