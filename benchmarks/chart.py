"""Draw docs/speed.svg from the table in docs/benchmarks.md."""

from pathlib import Path

import matplotlib.pyplot as plt

DOCS = Path(__file__).parents[1] / "docs"
SHOWN = (
    "`lstsq` 20 x 3",
    "`lstsq` 1,000,000 x 10",
    "`lstsq` 20,000 x 1,000",
    "`regress` 1,000,000 x 5",
    "`polyfit` cubic, 1,000,000 points",
    "`lowess` 10,000 points",
    "Gaussian, 10,000 points",
    "`loess` 5,000 points, 2 predictors",
    "100,000 fits of 16 x 3",
    "1,000,000 x 5 in 10,000 groups",
    "rolling 1,000,000 x 5, window 250",
    "Dask 4,000,000 x 20",
    "sparse, random 200,000 x 10,000",
)

closest: dict[str, tuple[float, str]] = {}
job = ""
for line in (DOCS / "benchmarks.md").read_text().splitlines():
    cells = [cell.strip() for cell in line.split("|")[1:-1]]
    if len(cells) == 6 and cells[4].endswith("x") and cells[2] != "one read of A":
        job, entry = cells[0] or job, (float(cells[4][:-1].replace(",", "")), cells[2])
        closest[job] = min(closest.get(job, entry), entry)

plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "fastlsq"})
figure, ax = plt.subplots(figsize=(9, 4.6), layout="constrained")
ratios, peers = zip(*(closest[name] for name in SHOWN), strict=True)
bars = ax.barh([name.replace("`", "") for name in SHOWN], [r - 1 for r in ratios], left=1)
labels = (f"{r:,g}x  {peer.replace('`', '')}" for r, peer in zip(ratios, peers, strict=True))
ax.bar_label(bars, list(labels), padding=4, fontsize=9)
ax.set(xscale="log", xlim=(1, 1e5), xlabel="the fastest peer's time over ours")
ax.invert_yaxis()
ax.spines[["top", "right"]].set_visible(False)
figure.savefig(DOCS / "speed.svg", metadata={"Date": None})
