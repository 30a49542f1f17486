"""The costs that do not grow with the data: starting, serving one message, and opening many files.

python -m benchmarks.small MESSAGES, where MESSAGES is a file of label<TAB>text, such as the SMS Spam Collection.
"""

import argparse
import sys
import tempfile
import timeit
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import MultinomialNB

import beam_nb
from benchmarks.timing import time_command
from benchmarks.workloads import WORKLOADS

FILES, ROWS_A_FILE = 100_000, 10
PROGRAM = [sys.executable, "-m", "beam_nb"]
Row = tuple[str, float, str, float]


def _in_turns(*commands: list[str], runs: int = 5) -> list[float]:
    rounds = [[time_command(command).seconds for command in commands] for _ in range(runs)]
    return [median(seconds) for seconds in zip(*rounds, strict=True)]


def _python(script: str) -> list[str]:
    return [sys.executable, "-c", script]


def _starting(folder: Path) -> Iterator[Row]:
    WORKLOADS["mixed"].write(rows := folder / "thousand.csv", 1000 / WORKLOADS["mixed"].full_rows)
    ours, beam = _in_turns([*PROGRAM, "train", str(rows), "--holdout", "0.2"], _python("import apache_beam"))
    yield "Train and evaluate on 1,000 rows", ours, "importing Beam", beam


def _serving(folder: Path, messages: Path) -> Iterator[Row]:
    time_command([*PROGRAM, "train", str(messages), "--plain", "--model", path := str(folder / "messages.nb")])
    first = _python(f"import beam_nb; beam_nb.load({path!r}).predict(['win cash now'])")
    ours, theirs = _in_turns(first, _python("import sklearn"))
    yield "Load a model and predict once", ours, "importing scikit-learn", theirs
    labels, texts = zip(*(line.split("\t", 1) for line in messages.read_text().splitlines()), strict=True)
    model, vectoriser = beam_nb.load(path), CountVectorizer()
    fitted = MultinomialNB().fit(vectoriser.fit_transform(texts), labels)
    calls = (lambda text: model.predict_proba([text]), lambda text: fitted.predict_proba(vectoriser.transform([text])))
    rounds = [[timeit.timeit(lambda call=call: list(map(call, texts)), number=1) for call in calls] for _ in range(3)]  # type: ignore[misc]
    ours, theirs = (median(seconds) / len(texts) for seconds in zip(*rounds, strict=True))
    yield "Score one message", ours, "scikit-learn's vectoriser and model", theirs


def _many_files(folder: Path) -> Iterator[Row]:
    WORKLOADS["mixed"].write(one := folder / "one.csv", FILES * ROWS_A_FILE / WORKLOADS["mixed"].full_rows)
    (many := folder / "many").mkdir()
    header, *lines = one.read_bytes().splitlines(keepends=True)
    for number in range(FILES):
        (many / f"{number}.csv").write_bytes(
            header + b"".join(lines[number * ROWS_A_FILE : (number + 1) * ROWS_A_FILE])
        )
    opening = _python(f"import os\nfor file in os.scandir({str(many)!r}): file.stat(); open(file, 'rb').read()")
    train = [*PROGRAM, "train", "--plain", "--model", str(folder / "m.nb")]
    ours, opened, single = _in_turns([*train, str(many)], opening, [*train, str(one)], runs=3)
    yield (
        f"Train on {FILES:,} files, less {opened:.2f} s to open them",
        ours - opened,
        "the same rows in one file",
        single,
    )


def _shown(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds > 0.01 else f"{1e6 * seconds:.1f} µs"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("messages", type=Path)
    messages = parser.parse_args().messages.absolute()
    print("| Task | beam-nb | Against | Its time | Ratio |\n| --- | ---: | --- | ---: | ---: |")
    with tempfile.TemporaryDirectory() as name:
        for rows in (_starting(Path(name)), _serving(Path(name), messages), _many_files(Path(name))):
            for task, ours, other, theirs in rows:
                print(f"| {task} | {_shown(ours)} | {other} | {_shown(theirs)} | {ours / theirs:.2f} |", flush=True)


if __name__ == "__main__":
    main()
