"""`cvm-plus`: CVM's anchors, small network and bounded memory, with our recipe for training and predicting."""

from dataclasses import asdict, dataclass
from math import ceil

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cosine_similarity, cross_entropy, normalize, pad

from everlearn.methods.anchored import LOGIT_SCALE, Anchored, AnchorSettings, Mapper
from everlearn.methods.carried import Statistics
from everlearn.methods.examples import Examples, Lesson, Memory
from everlearn.methods.holding_out import HoldingOut
from everlearn.methods.memories import herded
from everlearn.methods.protocol import Floats, Setup, State, Traits
from everlearn.methods.trained import Batches, Classifier
from everlearn.nets.losses import distillation
from everlearn.nets.training import one_cycle
from everlearn.settings import setting

TEMPERATURE = 2


@dataclass(frozen=True)
class CvmPlusSettings(AnchorSettings):
    network: str = setting("small", "small, resnet32, or a timm model by name or folder.")
    epochs: int = setting(12, "Passes over each lesson after the first.", low=1)
    first_epochs: int = setting(30, "Passes over the first lesson.", low=1)
    least_steps: int = setting(100, "A network that is not pretrained repeats a small lesson up to this many steps.")
    rate: float = setting(0.04, "Peak learning rate after the first lesson.")
    first_rate: float = setting(0.1, "Peak learning rate in the first lesson.")
    momentum: float = setting(0.9, "Nesterov's momentum.", low=0.01, high=1)
    weight_decay: float = setting(5e-4, "L2 penalty.")
    batch: int = setting(96, "Current images a step.", low=2)
    distillation: float = setting(2.0, "Weight of the KL divergence from the last network, over the old anchors.")
    steadiness: float = setting(4.0, "Weight of the cosine distance to the last network's features.")
    statistics: float = setting(0.5, "Weight of the carried statistics' score beside the anchors'.")


def evened(features: Tensor) -> Tensor:
    """Square roots of length 1, which are nearer to Gaussian than ReLU's outputs are."""
    return normalize(features.sign() * features.abs().sqrt())


class Predictor(nn.Module):
    """The anchors' logits plus the statistics' log-probabilities. A class with no images has its anchor alone."""

    def __init__(self, net: Mapper, statistics: Statistics, weight: float) -> None:
        super().__init__()
        lacking = len(net.anchors) - len(statistics.counts)
        weights, biases = (
            torch.tensor(x, dtype=torch.float32, device=net.anchors.device) for x in statistics.discriminant
        )
        self.net, self.weights = net, nn.Buffer(pad(weights, (0, 0, 0, lacking)))
        self.biases = nn.Buffer(pad(biases, (0, lacking)).masked_fill(~net.taught, -1e6))
        self.shares = nn.Buffer(weight * net.taught)

    def forward(self, pixels: Tensor) -> Tensor:
        features = self.net.features(pixels)
        fit = torch.log_softmax(evened(features) @ self.weights.T + self.biases, dim=1)
        return LOGIT_SCALE * self.net.outputs(features) + self.shares * fit


class CvmPlus(HoldingOut, Anchored):
    traits = Traits("cvm-plus", CvmPlusSettings, memory=500, encoder=False)

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self._statistics: Statistics | None = None

    def train_on(self, lesson: Lesson, memory: Memory) -> Examples:
        s, old = self.settings, self.begin(lesson)
        current, remembered = Batches(lesson, self), Batches(memory, self)

        def loss(batch: Tensor) -> Tensor:
            x, y = current.with_replay(batch, remembered)
            features = self.net.features(x)
            cosines = self.net.outputs(features)
            total = self.criterion(cosines, y)
            if isinstance(old, Mapper):
                known, earlier = old.taught.nonzero()[:, 0], old.features(x)
                now, then = (LOGIT_SCALE * c[:, known] for c in (cosines, old.outputs(earlier)))
                total = total + s.distillation * TEMPERATURE**2 * distillation(now, then, TEMPERATURE)
                total = total + s.steadiness * (1 - cosine_similarity(features, earlier)).mean()
            return total

        epochs, rate = (s.epochs, s.rate) if old else (s.first_epochs, s.first_rate)
        if not self.net.backbone.pretrained:
            epochs = max(epochs, ceil(s.least_steps / ceil(len(lesson) / s.batch)))
        self.fit(lesson, len(current), loss, epochs=epochs, rate=one_cycle(rate, epochs), nesterov=True)

        after, statistics = self._evened(self.net, memory + lesson), self._held()
        if old:
            statistics = statistics.moved(self._evened(old, memory + lesson), after, memory.labels)
        self._statistics = statistics.added(after[len(memory) :], lesson.labels, len(lesson.classes))
        return herded(lesson, after[len(memory) :], memory.capacity or None)

    def criterion(self, outputs: Tensor, labels: Tensor) -> Tensor:
        """Adding each class's log share of the batches keeps the new classes from swamping the old.

        A last logit of zero stands for all that is unrelated, so that a lone class has something to be told from.
        """
        taught = self.net.taught
        labels, logits = taught.cumsum(0)[labels] - 1, LOGIT_SCALE * outputs[:, taught]
        counts = torch.bincount(labels, minlength=logits.shape[1]) + 0.5
        return cross_entropy(pad(logits + (counts / counts.mean()).log(), (0, 1)), labels, label_smoothing=0.05)

    def predictor(self) -> nn.Module:
        return Predictor(self.net, self._held(), self.settings.statistics)

    def state(self) -> State:
        return super().state() | {f"statistics.{name}": array for name, array in asdict(self._held()).items()}

    def load(self, state: State) -> None:
        super().load(state)
        self._statistics = Statistics(*(state[f"statistics.{name}"] for name in ("counts", "means", "scatter")))

    def _held(self) -> Statistics:
        return self._statistics or Statistics.empty(self.net.backbone.width)

    def _evened(self, net: Classifier, images: Examples) -> Floats:
        return self.run(lambda x: evened(net.features(x)), images).astype(np.float64)
