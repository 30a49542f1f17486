"""The report's costs, lift and precision targets, against what `predict` gives for the same rows."""

import re
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import precision_recall_curve
from support import ROOT

EVALUATE = "evaluate", "a.csv", "--model", "m.nb"


@pytest.fixture
def scored(nb, write):
    """Return which rows churn, and their probabilities. The class in focus is the first, and hard to tell."""
    rng = np.random.default_rng(0)
    truth = rng.random(2000) < 0.15
    write("a.csv", "x,label\n" + "".join(f"{rng.normal(0.9 * k)},{'churn' if k else 'stay'}\n" for k in truth))
    nb.ok("train", "a.csv", "--family", "gaussian", "--model", "m.nb")
    rows = nb.lines("predict", "a.csv", "--model", "m.nb", "--proba")
    return truth, np.array([row["probabilities"]["churn"] for row in rows])


def table(name):
    html = Path("r.html").read_text().partition(f'id="{name}"')[2].partition("</table>")[0].partition("</thead>")[2]
    cells = (re.findall(r"<td.*?>(.*?)</td>", row, re.DOTALL) for row in html.split("</tr>")[:-1])
    return [[re.sub(r"<.*?>|[,%]", "", cell) for cell in row] for row in cells]


@pytest.mark.parametrize(
    ("flags", "miss", "in_use"),
    [
        (["--cost", "churn=1"], 1, 0.5),
        (["--cost", "churn=4"], 4, 0.2),
        (["--cost", "churn=4", "--threshold", "churn=0.6"], 4, 0.6),
    ],
)
def test_the_threshold_in_use_and_the_cheapest(nb, scored, flags, miss, in_use):
    truth, probabilities = scored
    nb.ok(*EVALUATE, *flags, "--report", "r.html")

    def cost(threshold):
        return miss * (truth & (probabilities < threshold)).sum() + (~truth & (probabilities >= threshold)).sum()

    used, cheapest = ([float(cell) for cell in row[1:3]] for row in table("costs"))
    assert used == [in_use, cost(in_use)]
    assert cheapest[1] == cost(cheapest[0]) == min(map(cost, [*probabilities, 1]))
    page = Path("r.html").read_text()
    assert f'id="cost">{cost(in_use):,}<' in page
    assert f"missed <b>churn</b> costs {miss}" in page
    curve = re.search(r'<polyline.*?points="(.*?)"', page.partition("Cost against threshold")[2])[1]
    across, down = np.array([point.split(",") for point in curve.split()], float).T
    assert np.corrcoef(down, [cost(x / 100) for x in across])[0, 1] < -0.9999


@pytest.mark.parametrize("flags", [[], ["--recall", "churn=0.85"]])
def test_without_costs_recalls_are_offered_and_nothing_is_cheapest(nb, scored, flags):
    truth, probabilities = scored
    out = nb.ok(*EVALUATE, *flags, "--report", "r.html").out
    page = Path("r.html").read_text()
    assert "cheapest" not in page.lower()
    assert 'id="cost"' not in page
    assert sum("in use" in row[0] for row in table("steps")) == 1
    for threshold, found, missed, alarms, *_ in table("steps"):
        flagged = probabilities >= float(threshold.split()[0])
        counts = [(truth & flagged).sum(), (truth & ~flagged).sum(), (~truth & flagged).sum()]
        assert [int(found), int(missed), int(alarms)] == counts
        if flags and "in use" in threshold:
            assert f"finds {found} of the {truth.sum()} rows" in page.partition('id="accuracy"')[0]
            assert f"right about {found} of the {flagged.sum():,} rows" in out.partition("Accuracy")[0]
            assert "On new rows like them, expect" in page


def test_lift_and_targets(nb, scored):
    truth, probabilities = scored
    nb.ok(*EVALUATE, "--report", "r.html")
    tenths = truth[np.argsort(-probabilities)].reshape(10, -1)
    assert [int(row[2]) for row in table("lift")] == tenths.sum(axis=1).tolist()
    assert [float(row[4]) for row in table("lift")] == pytest.approx(tenths.mean(axis=1) / truth.mean(), abs=0.0051)
    precision, recall, _ = precision_recall_curve(truth, probabilities)
    targets = re.findall(r"([\d.]+) from ([\d.]+) recall ([\d.]+\.\d)", table("thresholds")[0][2])
    assert len(targets) == 4
    assert 0 <= 100 * precision[recall >= 0.05].max() - float(targets[-1][0]) < 10
    for target, threshold, left in np.array(targets, float) / [100, 1, 100]:
        assert truth[probabilities >= threshold].mean() >= target > truth.mean()
        assert left == pytest.approx(recall[precision >= target].max(), abs=6e-4)


def test_equal_scores_have_no_lift(nb, write):
    nb.ok("cv", write("a.csv", "k,label\n" + "a,no\na,yes\n" * 20), "--plain", "--model", "m.nb", "--report", "r.html")
    nb.ok(*EVALUATE, "--report", "r.html")
    assert [row[4] for row in table("lift")] == ["1.00"] * 10
    assert "No threshold does clearly better" in table("thresholds")[0][2]


def test_undecided_rows_are_stated(nb):
    arguments = ROOT / "tests/models/orchard.csv", "--target", "kind", "--threshold", 0.7, "--report", "r.html"
    result = nb.json("cv", *arguments)
    undecided = result["undecided"]
    page = Path("r.html").read_text()
    assert f'id="decided-accuracy">{result["correct"] / (result["rows"] - undecided):.1%}<' in page
    assert f'id="undecided">{undecided}<' in page
    assert "a probability of 0.7 or more" in page
    assert 'id="lift"' not in page
