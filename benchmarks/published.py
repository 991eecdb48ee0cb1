"""Write docs/published.md from the result files in benchmarks/results.

python benchmarks/published.py
"""

from pathlib import Path
from statistics import fmean

from everlearn.bench import clare_tables, cvm_tables, tables
from everlearn.bench.metrics import TITLES
from everlearn.bench.report import read_results

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs" / "published.md"
NEAR = 1.0

INTRODUCTION = f"""# Published figures

`python benchmarks/published.py` writes this page from the files in `benchmarks/results`, which hold every setting,
version and curve. Figures are in percent, on whole test sets, as the mean ± the standard deviation over seeds.

A verdict is on a row's first figure. *Reproduced* is within {NEAR:g} point of the paper with the paper's own encoder or
network; otherwise a row is *beaten*, *missed* or *not run*.

**CLARE's figures are with CLIP ViT-B/32, and ours are with DINOv2. Where ours are higher, that shows a stronger
encoder, and not a better method.** The last table has other heads on the same features. The paper also
trained for 500 epochs, mixed pixels in CutMix, and reported its best epoch; we mix features and report the last.
[methods.md](methods.md) has every choice that the papers leave open. Most runs shared their cores with other work, so
the seconds in their files are no measure of speed.
"""


def differences(row, runs):
    first = runs[0]
    budget = [f"{name}={value}" for name, value in first["chosen"].items() if name not in row.defining]
    limits = [
        f"{first[name]} {what} images a class"
        for name, what in (("per_class", "training"), ("test_per_class", "test"))
        if first[name]
    ]
    encoder = [f"{first['encoder'].rpartition('/')[2]} {first['recipe']['precision']}"] if first["encoder"] else []
    seeds = [f"{len(runs)} of {row.seeds} seeds"] if len(runs) < row.seeds else []
    return ", ".join(encoder + budget + limits + seeds) or "nothing"


def verdict(row, runs):
    metric, paper = next(iter(row.figures.items()))
    lead, first = 100 * fmean(run[metric] for run in runs) - paper, runs[0]
    same = "clip" in first["encoder"].lower() if first["encoder"] else first["settings"]["network"] != "small"
    return "reproduced" if same and abs(lead) <= NEAR else "beaten" if lead > 0 else "missed"


def command(runs):
    seeds = "".join(f" --seed {run['seed']}" for run in runs)
    return f"`{runs[0]['command'].rpartition(' --seed ')[0]}{seeds}`"


def section(name, rows, results, shown):
    lines, absent, metrics = [], [], list(dict.fromkeys(metric for row in rows for metric in row.figures))
    for row in rows:
        found = tables.grouped(r for r in results if row.matches(r) and next(iter(row.figures)) in r)
        for runs in found.values():
            shown += runs
            pairs = [f"{tables.spread(runs, m)} ({row.figures[m]:.2f})" if m in row.figures else "" for m in metrics]
            lines.append([row.title, verdict(row, runs), differences(row, runs), command(runs), *pairs])
        if not found:
            absent.append(f"{row.title} ({next(iter(row.figures.values()))})")
    paper, _, number = name.partition("-table")
    text = f"\n## {paper.upper()}, Table {number}\n\n"
    text += f"All of it: `everlearn bench --preset {name}`. The paper's figures are in brackets.\n"
    if lines:
        header = ["row", "verdict", "what differs", "command", *(TITLES[metric] for metric in metrics)]
        text += "\n" + tables.markdown(tables.Table(header, lines, 4))
    return text + (f"\n*Not run:* {'; '.join(absent)}.\n" if absent else "")


def page():
    results, shown = [r for r in read_results(ROOT / "benchmarks" / "results") if not r["validation"]], []
    presets = clare_tables.PRESETS | cvm_tables.PRESETS
    names = [name for name in presets if "table" in name and not name.endswith("-reduced")]
    text = INTRODUCTION + "".join(section(name, presets[name], results, shown) for name in names)
    rest = tables.grouped(result for result in results if result not in shown)
    metrics = ("last_accuracy", "average_accuracy", "forgetting")
    lines = [[*setting, command(runs), *(tables.spread(runs, m) for m in metrics)] for setting, runs in rest.items()]
    header = [*tables.Setting._fields, "command", *(TITLES[metric] for metric in metrics)]
    text += "\n## Beyond the papers\n\n[methods.md](methods.md#which-head) says what to make of these.\n\n"
    return text + tables.markdown(tables.Table(header, lines, 6))


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
