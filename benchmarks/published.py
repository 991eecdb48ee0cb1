"""Write docs/published.md, and tables.md and searches.md in benchmarks/results, from the result files there.

python benchmarks/published.py
"""

import json
import re
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean, stdev

from everlearn.bench.metrics import TITLES
from everlearn.bench.presets.registry import PAPER_TABLES, PRESETS
from everlearn.bench.presets.row import Row
from everlearn.bench.report import formats
from everlearn.bench.report.tables import Table, grouped, mean_and_sd
from everlearn.bench.results import read_results
from everlearn.methods.cvm.cvm import CvmSettings

ROOT = Path(__file__).parents[1]
NEAR = 1.0
RETENTION = {"epochs": 20, "accuracy": 30, "gain": 6}
BUDGET = ("network", "epochs", "momentum")

PAGE = """# Published figures

The claims of CLARE and CVM, with what everlearn gets. Figures are in percent, as the mean ± the standard deviation over
seeds. Each command follows `everlearn bench`; on other hardware, one seed's figure can move by a point or so.

| Verdict | Meaning |
|---|---|
| reproduced | the paper's encoder, network and budget, and no more than {near:g} point below its figure |
| not reproduced | the same, and lower |
| not comparable | another encoder, network, budget or measure, whether ours is higher or lower |
| not run | no result yet; the command would give one |

## CLARE

Last accuracy, on CIFAR-100 in 20 tasks with memory 2,000 unless stated. The paper has CLIP ViT-B/32, 500 epochs, CutMix
on pixels, and its best epoch; we report the last. A higher figure with DINOv2 shows a stronger encoder, and not a
better method.

{clare}
## CVM

Task-mean accuracy, on CIFAR-100 in 10 tasks with memory 500 unless stated. The paper has ResNet-32 and 50 epochs.
Its retention loss counts as reproduced only if, on ResNet-32 at {epochs} epochs or more, `cvm` reaches {accuracy}
and leads β = 0 by {gain} points. A run at the paper's budget takes about 20 minutes on an H100
[GPU](hardware.md#a-gpu), and hours on a processor. `--transfer` adds Table 4's figures, and changes no other.

{cvm}
## Not in the papers

Last accuracy. `exact`, `ncm`, `ranpac` and `clare` use the same DINOv2-small features.

{own}
`python benchmarks/published.py` writes this page from the files in `benchmarks/results`, and with it the papers'
[whole tables](../benchmarks/results/tables.md) and the [searches on validation](../benchmarks/results/searches.md).
Those give each result's commit. [Methods](methods.md) has the choices that the papers leave open. Our GTSRB is a copy
at 32 px, and our CIFAR-10 a lossless one.
"""
GENERATED = """`python benchmarks/published.py` writes this file. Figures are in percent, as the mean ± the standard
deviation over seeds. Each command follows `everlearn bench`, and spells out what is not the default today. A dash for a
commit marks a result that does not record one. Most runs shared their machine, so their files' seconds are no measure
of speed.
"""


@dataclass(frozen=True)
class Claim:
    """A row's figure; or, with `less`, its lead over one of those rows at the same settings and seeds."""

    text: str
    row: Row
    less: tuple[Row, ...] = ()
    metric: str | None = None  # by default, the row's first
    preset: str | None = None  # that runs it
    retention: bool = False
    differs: tuple[str, ...] = ()  # from the paper, in every run


def row(preset, **wanted):
    def fits(run):
        return all(value == (vars(run) | run.settings).get(name) for name, value in wanted.items())

    return next(row for row in PRESETS[preset] if fits(row.run))


def at_full_budget(row):
    kept = {name: value for name, value in row.run.settings.items() if name not in BUDGET}
    return replace(row, run=replace(row.run, settings=kept))


CVM, NO_RETENTION = row("cvm-table1", method="cvm"), row("cvm-retention", beta=0)
BETAS = [at_full_budget(row) for row in PRESETS["cvm-figure3-short"]]
OTHER_BETAS = {row.run.settings["beta"] for row in BETAS} - {CvmSettings.beta}  # shown in Figure 3, and not as `cvm`
CLARE_CLAIMS = [
    Claim("Table 1: CIFAR-10, memory 1,000", row("clare-table1", scenario="class")),
    *(Claim(f"Table 2: `{name}`", row("clare-table2", scenario=name)) for name in ("class", "semireal", "real")),
    Claim("Table 2: memory 8,000", row("clare-table2", memory=8000)),
    Claim("Table 3: Tiny-ImageNet", row("clare-table3")),
    Claim("Table 4: `real`, 50 tasks", row("clare-table4", scenario="real")),
    Claim("Table 5: `real`, fine-tuned", row("clare-table5", strategy="finetune")),
    Claim("Table 5: `real`, `naive`", row("clare-table5", method="naive")),
    Claim("Table 5: `real`, `memo`", row("clare-table5", method="memo")),
    Claim("Table 5: `class`, `memo`", row("clare-table5", method="memo", scenario="class")),
]
CVM_CLAIMS = [
    Claim("Table 1: `cvm`", CVM),
    Claim(
        "Table 1: the retention loss's gain",
        CVM,
        (NO_RETENTION, row("cvm-table1", method="er-lm")),
        preset="cvm-retention",
        retention=True,
    ),
    Claim("Table 1: lead over `icarl`", CVM, (row("cvm-table1", method="icarl"),), preset="cvm-table1-short"),
    Claim("Table 1: Tiny-ImageNet", row("cvm-table1", method="cvm", dataset="tiny-imagenet")),
    Claim("Table 1: CORe50, last accuracy", row("cvm-table1", method="cvm", dataset="core50")),
    Claim("Table 2: memory 2,000", row("cvm-table2", method="cvm", memory=2000)),
    Claim(
        "Figure 3: the last task's accuracy, β = 100 less β = 0",
        BETAS[-1],
        (BETAS[0],),
        "plasticity",
        "cvm-figure3-short",
    ),
    Claim(
        "Table 3: MiniLM's lead over BERT", PRESETS["cvm-table3"][0], (PRESETS["cvm-table3"][-1],), preset="cvm-table3"
    ),
    Claim("Table 4: forward score", row("cvm-table4", method="cvm"), differs=("the paper's probe is unknown",)),
    Claim("Table 4: zero-shot", row("cvm-table4", method="cvm"), metric="zero_shot"),
    *(Claim(f"Table 5: GTSRB, `{name}`", row("cvm-table5", method=name)) for name in ("cvm", "l2p", "l2p-er")),
    Claim("Table 5: Aircraft", row("cvm-table5", method="cvm", dataset="aircraft")),
]


def differences(row, result):
    """How a run departs from the paper's protocol. Settings that the paper does not give are no departure."""
    method, found = result["method"], []
    if method == "clare":
        protocol = {"epochs": 500, "cutmix": "pixels"}
        if not re.search("clip-vit-(base-patch|b-)32", result["encoder"].lower()):
            found.append(result["encoder"].rpartition("/")[2])
    elif method.startswith("l2p"):
        protocol = {"side": 0}
    elif result["tasks"] == 20:  # CLARE's Table 5, at MEMO's budget
        protocol = {"network": "resnet32", "epochs": 170}
    else:
        protocol = {"network": "resnet32", "epochs": 30 if row.run.dataset == "core50" else 50, "rate": 0.1}
        protocol |= {"batch": 32, "levels": False, "warp": 0}
    protocol |= {"size": None} if "size" in result["chosen"] else {}
    found += [f"{name}={result['settings'][name]}" for name, v in protocol.items() if result["settings"][name] != v]
    return found + ["a subset"] * bool(result["per_class"] or result["test_per_class"])


def candidates(row, metric, results):
    """A row's groups of runs, the nearest to the paper's protocol first. Their accuracy has no part in the order."""

    def is_ablation(result):
        ablated = {"beta": result["settings"].get("beta") in OTHER_BETAS, "anchors": "anchors" in result["chosen"]}
        return any(value and name not in row.defining for name, value in ablated.items())

    def distance(runs):
        first, settings = runs[0], runs[0]["settings"]
        reduced = (bool(first["per_class"]), settings.get("network") == "small", -settings["epochs"])
        return bool(differences(row, first)), *reduced, len(first["chosen"]), -len(runs)

    found = [result for result in results if row.matches(result) and metric in result and not is_ablation(result)]
    return sorted(grouped(found).values(), key=distance)


def pairs(claim, metric, results):
    """A claim's runs, with those that they are set against: the same seeds, images and shared settings."""
    for runs in candidates(claim.row, metric, results):
        if not claim.less:
            yield runs, []
        for other in claim.less:
            for rivals in candidates(other, metric, results):
                ours, theirs = runs[0]["settings"], rivals[0]["settings"]
                shared = ours.keys() & theirs.keys() - {"seed", *other.defining}
                seeds = {run["seed"] for run in runs} & {run["seed"] for run in rivals}
                images = all(runs[0][name] == rivals[0][name] for name in ("per_class", "test_per_class"))
                if seeds and images and all(ours[name] == theirs[name] for name in shared):
                    yield tuple([run for run in side if run["seed"] in seeds] for side in (runs, rivals))


def claim_line(claim, results):
    metric = claim.metric or next(iter(claim.row.figures))
    paper, sign = claim.row.figures.get(metric), "+" * bool(claim.less)
    if paper and claim.less:
        paper -= claim.less[0].figures[metric]
    start = [claim.text, "falls" if paper is None else f"{paper:+.1f}" if sign else str(paper)]
    runs, rivals = next(pairs(claim, metric, results), ([], []))
    if not runs:
        commands = f"`--preset {claim.preset}`" if claim.preset else protocol_command(claim.row)
        return [*start, "–", "0", "–", "not reproduced" if claim.retention else "not run", commands]
    values = [100 * (run[metric] - (rivals[i][metric] if rivals else 0)) for i, run in enumerate(runs)]
    ours, differs, settings = fmean(values), [*differences(claim.row, runs[0]), *claim.differs], runs[0]["settings"]
    if claim.retention:
        budget = settings["network"] == "resnet32" and settings["epochs"] >= RETENTION["epochs"]
        accuracy = 100 * fmean(run[metric] for run in runs)
        met = budget and "a subset" not in differs and accuracy >= RETENTION["accuracy"] and ours >= RETENTION["gain"]
    else:
        met = ours < 0 if paper is None else ours >= paper - NEAR
    verdict = "not comparable" if differs and not claim.retention else "reproduced" if met else "not reproduced"
    commands = "; ".join(command(side) for side in (runs, rivals) if side)
    return [*start, figure(values, sign), str(len(runs)), ", ".join(differs) or "–", verdict, commands]


def inference_line(folder):
    times = json.loads((folder / "inference.json").read_bytes())["milliseconds"]["cvm-table5"]
    figures = [f"{188 / 14:.0f}×", f"{times['l2p'] / times['cvm']:.0f}×", "–", "timed on a processor", "not comparable"]
    return ["Table 5: `l2p`'s inference time over `cvm`'s", *figures, "see [performance](performance.md#inference)"]


def command(runs):
    seeds = [run["seed"] for run in runs]
    flags = "".join(f" --seed {seed}" for seed in seeds) if seeds != [*range(len(seeds))] else f" --seeds {len(seeds)}"
    words = runs[0]["command"].removeprefix("everlearn bench ").rpartition(" --seed ")[0] + flags
    return f"`{words.replace(' --scenario class', '').removesuffix(' --seeds 1')}`"


def protocol_command(row):
    run = row.run
    flags = {"method": run.method, "scenario": run.scenario, "tasks": run.tasks, "memory": run.memory}
    words = [run.dataset, *(f"--{name} {value}" for name, value in flags.items() if value != "class")]
    words += [f"--set {name}={value}" for name, value in run.settings.items()]
    return f"`{' '.join(words + ['--transfer'] * run.transfer)} --seeds {row.seeds}`"


def commits(runs):
    return ", ".join(sorted({run.get("commit") or "–" for run in runs}))


def markdown(header, lines):
    """Without the padding, which would double the size. These cells hold none of a user's text, so links stay links."""
    text = formats.markdown(Table(header, lines, len(header))).replace("\\[", "[")
    return re.sub(":?---+", "---", re.sub("  +", " ", text))


def published(folder, results):
    header = ["Claim", "Paper", "Ours", "Seeds", "What differs", "Verdict", "Command"]
    clare, cvm = ([claim_line(claim, results) for claim in claims] for claims in (CLARE_CLAIMS, CVM_CLAIMS))
    own = []
    for setting, runs in grouped(filter(is_own, results)).items():
        ours = figure([100 * run["last_accuracy"] for run in runs])
        own.append([f"{setting.data}, {setting.stream}", setting.method, ours, str(len(runs)), command(runs)])
    return PAGE.format(
        near=NEAR,
        **RETENTION,
        clare=markdown(header, clare),
        cvm=markdown(header, [*cvm, inference_line(folder)]),
        own=markdown(["Stream", "Method", "Ours", "Seeds", "Command"], own),
    )


def figure(values, sign=""):
    return f"{fmean(values):{sign}.1f}" + (f" ± {stdev(values):.1f}" if len(values) > 1 else "")


def is_own(result):
    if result["dataset"] == "digits" or result["per_class"] or result["memory"] == "all":
        return False
    head = result["method"] in ("exact", "ncm", "ranpac") and result["scenario"] == "class"
    return head or result["method"] == "cvm-plus" or result["scenario"] == "drift"


def paper_table(name, results, shown):
    rows = [row for row in PRESETS[name] if row.run.method != "cvm-plus"]
    metrics, lines = list(dict.fromkeys(metric for row in rows for metric in row.figures)), []
    for row in rows:
        found = candidates(row, next(iter(row.figures)), results)
        for runs in found or [[]]:
            shown += runs
            figures = [f"{mean_and_sd(runs, m)} ({row.figures[m]:g})" if m in row.figures else "" for m in metrics]
            about = [", ".join(differences(row, runs[0])) or "–", commits(runs), command(runs)] if runs else []
            lines.append([row.title, *figures, str(len(runs)), *(about or ["not run", "", ""])])
    header = ["row", *(TITLES[metric] for metric in metrics), "seeds", "what differs", "commit", "command"]
    paper, _, number = name.partition("-table")
    note = f"`--preset {name}` runs all of it. The paper's figures are in brackets."
    return f"\n## {paper.upper()}, Table {number}\n\n{note}\n\n{markdown(header, lines)}"


def by_stream(results, level):
    """A table for each data set and stream."""
    sections, metrics = {}, ("last_accuracy", "average_accuracy", "plasticity", "cvm_forgetting")
    for setting, runs in grouped(results).items():
        figures = [mean_and_sd(runs, metric) for metric in metrics]
        line = [setting.method, setting.memory, *figures, str(len(runs)), commits(runs), command(runs)]
        sections.setdefault(f"{setting.data}: {setting.stream}", []).append(line)
    header = ["method", "memory", *(TITLES[metric] for metric in metrics), "seeds", "commit", "command"]
    return "".join(f"\n{'#' * level} {title}\n\n{markdown(header, lines)}" for title, lines in sections.items())


def pages(folder=ROOT / "benchmarks" / "results"):
    """Each generated file's text, by its path."""
    everything, shown = read_results(folder), []
    results, searches = ([r for r in everything if bool(r["validation"]) == wanted] for wanted in (False, True))
    whole = "".join(paper_table(name, results, shown) for name in PAPER_TABLES)
    curve = [replace(row, defining=(*row.defining, *BUDGET)) for row in PRESETS["cvm-figure3-short"]]
    betas = [result for result in results if any(row.matches(result) for row in curve)]
    whole += "\n## CVM, Figure 3\n\n`--preset cvm-figure3-short` runs it. Plasticity is the last task's accuracy.\n"
    whole += by_stream(betas, 3)
    whole += "\n## Other results\n" + by_stream([result for result in results if result not in shown + betas], 3)
    return {
        ROOT / "docs" / "published.md": published(folder, results),
        folder / "tables.md": f"# The papers' tables\n\n{GENERATED}{whole}",
        folder / "searches.md": f"# Searches on validation\n\n{GENERATED}{by_stream(searches, 2)}",
    }


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, "utf-8")
