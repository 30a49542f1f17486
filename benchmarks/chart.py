"""Draws the results that --json wrote: python -m benchmarks.chart RESULTS.json > chart.svg"""

import json
import sys
from pathlib import Path

TITLES = {"fitted": "beam-nb", "beam-nb": "--plain"}
COLOURS = {"wc -l": "#b4bbc4", "fitted": "#2563b0", "beam-nb": "#7fa8dc", "DuckDB": "#d9a40b", "Polars": "#1d8a5b"}
LEFT, WIDTH, BAR = 150, 500, 15


def main() -> None:
    outcomes = json.loads(Path(sys.argv[1]).read_text())["outcomes"]
    longest = max(outcome["median_seconds"].get(tool, 0) for outcome in outcomes for tool in COLOURS)
    shapes, top = ['<text x="8" y="20" font-weight="bold">Seconds from file to model; shorter is better</text>'], 34
    for outcome in outcomes:
        shapes.append(f'<text x="8" y="{top + 12}" font-weight="bold">{outcome["file"]}</text>')
        shapes.append(f'<text x="8" y="{top + 27}">{outcome["size_bytes"] / 1e9:.1f} GB</text>')
        for tool, colour in COLOURS.items():
            if seconds := outcome["median_seconds"].get(tool):
                length = WIDTH * seconds / longest
                shapes.append(f'<text x="{LEFT - 6}" y="{top + 11}" text-anchor="end">{TITLES.get(tool, tool)}</text>')
                shapes.append(f'<rect x="{LEFT}" y="{top}" width="{length:.1f}" height="{BAR - 2}" fill="{colour}"/>')
                shapes.append(f'<text x="{LEFT + length + 5:.1f}" y="{top + 11}">{seconds:.1f}</text>')
                top += BAR
        top += BAR
    print(f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 700 {top}" font-family="sans-serif" font-size="12">')
    print('<rect width="100%" height="100%" fill="#fff"/>', *shapes, "</svg>", sep="\n")


if __name__ == "__main__":
    main()
