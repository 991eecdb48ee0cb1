"""CVM's Tables 1 to 5 and Figures 3 and 4, at the paper's protocol and at a reduced budget."""

from dataclasses import replace
from typing import Any

from everlearn.bench.presets.row import Row, reduced
from everlearn.bench.runner import Run

SEEDS = 3
_NO_MEMORY = ("naive", "lwf", "ewc", "l2p")

# Accuracy and forgetting on CIFAR-100, the same on Tiny-ImageNet, and accuracy on CORe50.
_TABLE1 = {
    "naive": (9.0, 78.6, 7.4, 73.9, 23.1),
    "agem": (9.3, 77.8, 7.5, 74.7, 26.0),
    "lwf": (8.8, 76.3, 7.4, 73.0, 31.7),
    "ewc": (8.6, 77.7, 7.3, 70.7, 24.0),
    "er": (21.0, 65.0, 13.1, 65.8, 33.0),
    "er-lm": (20.9, 64.7, 10.7, 66.2, 32.8),
    "er-ewc": (19.2, 64.8, 17.7, 55.5, 31.9),
    "er-ewc-lm": (25.2, 51.9, 11.5, 58.7, 32.2),
    "derpp": (19.1, 65.3, 3.9, 64.1, 34.8),
    "derpp-lm": (21.0, 64.4, 11.7, 64.9, 33.1),
    "icarl": (29.1, 23.2, 24.3, 16.2, 17.8),
    "cvm": (32.9, 40.1, 27.0, 33.9, 37.6),
}
_MEMORIES = (500, 1000, 2000, 3000, 5000)
_TABLE2 = {
    "er": (21.0, 28.2, 36.8, 40.5, 47.3),
    "er-lm": (20.9, 27.9, 37.7, 41.8, 47.3),
    "er-ewc": (19.2, 26.1, 35.0, 39.4, 43.6),
    "er-ewc-lm": (25.2, 26.1, 35.5, 39.1, 46.8),
    "derpp": (19.1, 26.6, 39.3, 45.3, 50.9),
    "derpp-lm": (21.0, 28.2, 39.6, 43.1, 47.5),
    "icarl": (29.1, 36.4, 37.7, 38.8, 39.6),
    "cvm": (32.9, 38.7, 43.5, 47.5, 51.4),
}
_TABLE3 = {
    "sentence-transformers/all-MiniLM-L6-v2": 32.9,
    "laion/CLIP-ViT-B-32-laion2B-s34B-b79K": 31.0,
    "google-bert/bert-base-uncased": 29.8,
}
_ANCHORS = ("sentence-transformers/all-MiniLM-L6-v2", "google-bert/bert-base-uncased", "random")
_TABLE4 = {"er": 11.2, "derpp": 8.9, "icarl": 5.9}
# GTSRB and Aircraft.
_TABLE5 = {"l2p": (32.4, 34.0), "l2p-er": (74.9, 34.9), "er": (79.4, 35.0), "derpp": (83.6, 36.1), "cvm": (84.8, 36.5)}


def _row(dataset: str, method: str, figures: dict[str, float], memory: int = 500, **settings: object) -> Row:
    scenario, tasks = {"core50": ("domain", 8), "aircraft": ("class", 5)}.get(dataset, ("class", 10))
    protocol = {"epochs": 30} if dataset == "core50" else {}
    memory = 0 if method in _NO_MEMORY else memory
    transfer = "forward_score" in figures
    run = Run(dataset, method, scenario, tasks, memory=memory, settings=protocol | settings, transfer=transfer)
    title = ", ".join([method, dataset, f"memory {memory}", *(f"{name}={value}" for name, value in settings.items())])
    return Row(title, run, SEEDS, figures, tuple(settings))


def _changed(row: Row, **config: Any) -> Row:
    return replace(row, run=replace(row.run, **config))


def _with_cvm_plus(rows: list[Row]) -> list[Row]:
    """The rows, and a copy of each `cvm` row for `cvm-plus`."""
    return rows + [
        replace(row, title=row.title.replace("cvm", "cvm-plus"), run=replace(row.run, method="cvm-plus", settings={}))
        for row in rows
        if row.run.method == "cvm"
    ]


def _accuracy(value: float) -> dict[str, float]:
    return {"task_mean_accuracy": value}


_transfer = _with_cvm_plus(
    [_row("cifar100", method, {"forward_score": value}) for method, value in _TABLE4.items()]
    + [_row("cifar100", "cvm", {"forward_score": 18.4, "zero_shot": 7.9})]
)
PRESETS = {
    "cvm-table1": _with_cvm_plus(
        [_row("cifar100", m, _accuracy(f[0]) | {"cvm_forgetting": f[1]}) for m, f in _TABLE1.items()]
        + [_row("tiny-imagenet", m, _accuracy(f[2]) | {"cvm_forgetting": f[3]}) for m, f in _TABLE1.items()]
        + [_row("core50", m, {"last_accuracy": f[4]}) for m, f in _TABLE1.items()]
    ),
    "cvm-table2": _with_cvm_plus(
        [_row("cifar100", m, _accuracy(f[i]), size) for m, f in _TABLE2.items() for i, size in enumerate(_MEMORIES)]
    ),
    "cvm-table3": [_row("cifar100", "cvm", _accuracy(value), anchors=name) for name, value in _TABLE3.items()],
    "cvm-table4": _transfer,
    "cvm-table5": _with_cvm_plus(
        [_row(data, m, _accuracy(f[i])) for i, data in enumerate(("gtsrb", "aircraft")) for m, f in _TABLE5.items()]
    ),
    "cvm-figure3": [
        _changed(_row("cifar100", "cvm", {}, memory, beta=beta), stop_after=5)
        for memory in (500, 2000)
        for beta in (3, 30, 300)
    ],
    "cvm-figure4": [replace(row, figures={}) for row in _transfer],
    "cvm-anchors": [_changed(_row("cifar100", "cvm", {}, anchors=name), transfer=True) for name in _ANCHORS],
}
PRESETS |= {f"{name}-reduced": [reduced(row) for row in rows] for name, rows in PRESETS.items()}

# Every method that starts from scratch, at one budget. `joint` has all the classes at once.
PRESETS["cvm-ranking-reduced"] = [
    *(reduced(_row("cifar100", method, _accuracy(figures[0]))) for method, figures in _TABLE1.items()),
    reduced(_row("cifar100", "cvm-plus", {}), first_epochs=10, epochs=4),
    reduced(_row("cifar100", "memo", {})),
    reduced(_changed(_row("cifar100", "joint", {}), tasks=1, memory="all")),
]


def _budget(rows: list[Row], network: str, epochs: int) -> list[Row]:
    """With `cvm`'s momentum for every method: the paper has one optimiser for all."""
    budget = {"network": network, "epochs": epochs, "momentum": 0.9}
    return [_changed(row, settings={**row.run.settings, **budget}) for row in rows]


_FIVE = [_row("cifar100", m, _accuracy(_TABLE1[m][0])) for m in ("er", "er-lm", "derpp", "icarl", "cvm")]
PRESETS |= {
    "cvm-table1-short": _budget(_FIVE, "small", 15),
    "cvm-table2-short": _budget([_row("cifar100", "cvm", _accuracy(_TABLE2["cvm"][2]), 2000)], "small", 15),
    "cvm-figure3-short": _budget([_row("cifar100", "cvm", {}, beta=beta) for beta in (0, 10, 50, 100)], "small", 15),
    # β = 0 is the paper's "ER + L_m".
    "cvm-retention": _budget(
        [_FIVE[-1], _row("cifar100", "cvm", _accuracy(_TABLE1["er-lm"][0]), beta=0)], "resnet32", 20
    ),
}
