"""Writes the benchmark's results into the manual: python3 bench/report.py GPU.tsv CPU.tsv.

Each file comes from `make bench`. Its table replaces the one between the markers in doc/performance.md,
and the GPU's also gives doc/performance.svg.
"""

import csv
import re
import sys
from dataclasses import dataclass, field
from pathlib import Path
from xml.sax.saxutils import escape

MANUAL = Path(__file__).resolve().parent.parent / "doc"
CHARTED = {
    "sum f32, 1 GiB": "Sum of f32",
    "sum f32, all exponents": "Repeatable sum, all exponents",
    "min, max, mean and stddev f32, 1 GiB": "Min, max, mean and stddev",
    "sum f32, segments of 32": "Sums of segments of 32",
    "sum f32, segments of 4096": "Sums of segments of 4,096",
    "histogram of 1073741824 bytes, uniform": "Histogram of bytes",
    "histogram of 268435456 f32, 4096 even bins, uniform": "Histogram, 4,096 even bins",
    "histogram of f32, 100 given bins, uniform": "Histogram, 100 given edges",
    "histogram of i32, f32 weights, 1024 bins, uniform": "Weighted histogram",
    "prefix sum f32, 268435456 normal": "Prefix sum of f32",
}


@dataclass
class Timing:
    """One contender's median."""

    seconds: float
    gigabytes_per_second: float

    def __str__(self) -> str:
        """Small calls are better known by their time."""
        if self.seconds < 1e-6:
            return f"{self.seconds * 1e9:.0f} ns"
        if self.gigabytes_per_second < 0.1 and self.seconds >= 1e-3:
            return f"{self.seconds * 1e3:,.1f} ms"
        if self.seconds < 1e-4 or self.gigabytes_per_second < 0.1:
            return f"{self.seconds * 1e6:,.1f} µs"
        return f"{self.gigabytes_per_second:,.{0 if self.gigabytes_per_second >= 100 else 1}f}"


@dataclass
class Row:
    """One piece of work. The library's timing comes first."""

    target: str
    name: str
    timings: dict[str, Timing] = field(default_factory=dict)
    verdicts: list[str] = field(default_factory=list)

    def markdown(self) -> str:
        """The row of the table."""
        (_, ours), *peers = self.timings.items()
        others = "; ".join(f"{peer} {timing}" for peer, timing in peers)
        return f"| {self.target} | {self.name} | {ours} | {others} | {'; '.join(self.verdicts)} |"


def shown(ratio: str, goal: str) -> str:
    """Keeps enough digits that a near miss does not look like a hit."""
    value = float(ratio)
    is_near = 0.98 < value / float(goal) < 1.02
    return f"{value:,.{3 if is_near else 2 if value < 10 else 0}f}"


def read_rows(path: Path) -> list[Row]:
    """Returns the rows in the order of their targets, with those that have none last."""
    rows: dict[tuple[str, str], Row] = {}
    with path.open(newline="", encoding="utf-8") as lines:
        for target, name, subject, seconds, speed, goal, ratio, verdict in csv.reader(lines, delimiter="\t"):
            row = rows.setdefault((target, name), Row(target, name))
            if not goal:
                row.timings[subject] = Timing(float(seconds), float(speed))
            elif verdict == "met":
                row.verdicts.append(f"{shown(ratio, goal)}x {subject}")
            else:
                row.verdicts.append(f"**{shown(ratio, goal)}x {subject}, target {float(goal):.3g}x**")
    timed = [row for row in rows.values() if row.timings]
    return sorted(timed, key=lambda row: (row.target == "-", row.target[0], len(row.target), row.target))


def with_table(page: str, marker: str, rows: list[Row]) -> str:
    """Returns the page with a new table after the marker."""
    lines = ["| Target | Work | libgpucore | Peers | Ratio |", "|---|---|---|---|---|"]
    table = "\n".join(lines + [row.markdown() for row in rows])
    return re.sub(rf"(<!-- {marker} -->\n\n)(\|.*\n)*", lambda found: f"{found[1]}{table}\n", page)


def chart(rows: list[Row]) -> str:
    """Returns an SVG with a pair of bars for each charted row: the library, and the fastest peer."""
    left, scale, pitch, top = 250, 0.13, 42, 40
    by_name = {row.name: row for row in rows}
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="820" height="{top + pitch * len(CHARTED)}"'
        ' font-family="sans-serif" font-size="13">',
        '<rect width="100%" height="100%" fill="white"/>',
        f'<text x="{left}" y="22" font-weight="bold">GB/s on an H100; longer is better</text>',
    ]
    for index, (name, label) in enumerate(CHARTED.items()):
        (_, ours), *peers = by_name[name].timings.items()
        bars = [("libgpucore", ours, "#1b6ca8"), (*min(peers, key=lambda peer: peer[1].seconds), "#b8bec6")]
        y = top + pitch * index
        parts.append(f'<text x="{left - 10}" y="{y + 20}" text-anchor="end">{escape(label)}</text>')
        for offset, (who, timing, colour) in zip((0, 17), bars, strict=True):
            width = timing.gigabytes_per_second * scale
            parts.append(
                f'<rect x="{left}" y="{y + offset}" width="{width:.0f}" height="15" fill="{colour}"/>'
            )
            text = f"{timing.gigabytes_per_second:,.0f} {escape(who)}"
            parts.append(f'<text x="{left + width + 6:.0f}" y="{y + offset + 12}">{text}</text>')
    return "\n".join([*parts, "</svg>\n"])


def main() -> None:
    """Rewrites the page and the chart."""
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    gpu_rows, cpu_rows = (read_rows(Path(name)) for name in sys.argv[1:])
    page = MANUAL / "performance.md"
    text = with_table(page.read_text(encoding="utf-8"), "GPU table", gpu_rows)
    page.write_text(with_table(text, "CPU table", cpu_rows), encoding="utf-8")
    (MANUAL / "performance.svg").write_text(chart(gpu_rows), encoding="utf-8")


if __name__ == "__main__":
    main()
