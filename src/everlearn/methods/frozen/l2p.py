"""`l2p`: learning to prompt (Wang et al., 2022). A frozen ViT is steered by prompts that each image picks by key."""

import warnings
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, embedding, interpolate, normalize

from everlearn.encoders.devices import (
    autocast,
    exact_convolutions,
    find_device,
    has_bfloat16,
    mixed_precision,
    to_device,
)
from everlearn.encoders.torch_runtime import load_transformer
from everlearn.encoders.weights import find_weights
from everlearn.errors import EverlearnError
from everlearn.heads.protocol import Floats, State
from everlearn.methods.examples import Examples, Lesson, Memory
from everlearn.methods.memories import by_class
from everlearn.methods.protocol import Setup, Traits
from everlearn.nets.layers import Parts, load_weights, parameter_count, save_weights, widen
from everlearn.nets.training import TrainingConfig, seeded, train
from everlearn.settings import setting


@dataclass(frozen=True)
class L2pSettings:
    network: str = setting("google/vit-base-patch16-224", "A transformers ViT, by hub id or folder. It stays frozen.")
    side: int = setting(0, "Pixels a side that the ViT sees; 0 is its own. Fewer are faster, and less accurate.")
    pool: int = setting(20, "Prompts in the pool.", low=1)
    length: int = setting(5, "Tokens in a prompt.", low=1)
    chosen: int = setting(5, "Prompts that an image picks.", low=1)
    key_weight: float = setting(0.1, "Weight of the pull of the chosen keys toward the image.")
    epochs: int = setting(5, "Passes over each lesson.", low=1)
    rate: float = setting(0.001875, "Adam's learning rate.")
    batch: int = setting(16, "Current images a step, and as many remembered ones with replay.", low=1)
    mixed: bool = setting(True, "Whether the ViT multiplies in bfloat16, where the hardware has it.")


class Prompts(nn.Module):
    """The prompt pool and the head, which are all that is trained."""

    def __init__(self, settings: L2pSettings, width: int, classes: int) -> None:
        super().__init__()
        self.keys = nn.Parameter(torch.empty(settings.pool, width).uniform_(-1, 1))
        self.tokens = nn.Parameter(torch.empty(settings.pool, settings.length, width).uniform_(-1, 1))
        self.head = nn.Linear(width, classes)

    def parts(self) -> Parts:
        return {"keys": self.keys, "tokens": self.tokens, "head": self.head}


class L2p:
    traits: ClassVar[Traits] = Traits("l2p", L2pSettings, memory=0, encoder=False)
    replays = False

    def __init__(self, setup: Setup) -> None:
        self._setup, self._settings, self._device = setup, setup.settings, find_device(setup.device)
        weights = find_weights(self._settings.network)
        if weights.config.get("model_type") != "vit":
            raise EverlearnError(f"l2p needs a transformers ViT, such as {L2pSettings.network}; not {weights.name}.")
        self._hash, self._side = weights.hash, self._settings.side or weights.config["image_size"]
        if self._side % (patch := weights.config["patch_size"]):
            raise EverlearnError(f"{weights.name} sees patches of {patch} pixels. Set side to a multiple of that.")
        self._bfloat16 = self._settings.mixed and has_bfloat16(self._device)
        self._vit: Any = load_transformer(weights).requires_grad_(False).to(self._device)
        if self._bfloat16:  # once, and not at each pass
            nn.ModuleList(layer for layer in self._vit.modules() if isinstance(layer, nn.Linear)).bfloat16()
        stated = weights.json("preprocessor_config.json")
        mean, std = (torch.tensor(stated.get(name, 0.5), device=self._device) for name in ("image_mean", "image_std"))
        self._mean, self._std = 255 * mean.view(-1, 1, 1), 255 * std.view(-1, 1, 1)
        self.pixel_size = setup.size or self._side
        with seeded(setup.seed):
            self.prompts = Prompts(self._settings, weights.config["hidden_size"], 1).to(self._device)

    def learn(self, lesson: Lesson, memory: Memory) -> Examples:
        if len(np.unique(lesson.labels)) == 1 and (not self.replays or memory.capacity == 0):
            warnings.warn(
                f"Without replay, {self.traits.name} only learns to tell a lesson's classes apart, so a lesson of one "
                "class teaches it nothing. Teach two or more together, or use l2p-er with a memory.",
                stacklevel=1,
            )
        s, random = self._settings, self._setup.random
        with seeded(random(lesson.number)):
            self.prompts.head = widen(self.prompts.head, len(lesson.classes))
        found = torch.cat([self._query(to_device(batch.pixels(), self._device)) for batch in lesson.batches(s.batch)])
        new = lesson.carrying("query", found.cpu().numpy())  # the ViT is frozen, so a query never changes
        kept = by_class(memory + new, memory.capacity)
        examples = new + kept if self.replays and len(memory) else new
        arrays = examples.pixels(), examples.labels, np.array(examples.arrays("query"))
        pixels, labels, queries = (to_device(array, self._device) for array in arrays)
        absent = torch.tensor(~np.isin(np.arange(len(lesson.classes)), lesson.labels), device=self._device)

        def loss(batch: Tensor) -> Tensor:
            replayed = len(lesson) + torch.randperm(len(examples) - len(lesson))[: s.batch]
            batch = to_device(torch.cat([batch, replayed]), self._device)
            self._setup.tally.images += len(batch)
            logits, match = self._prompted(pixels[batch], queries[batch])
            if not len(replayed):  # without replay, the absent classes' logits would only be pushed down
                logits = logits.masked_fill(absent, -torch.inf)
            total: Tensor = cross_entropy(logits, labels[batch]) - s.key_weight * match
            return total

        config = TrainingConfig(s.epochs, s.batch, lambda _: s.rate, clip=1, adam=True)
        train(self.prompts, len(lesson), loss, config, random(lesson.number), self._setup.progress, lesson.checkpoint)
        return kept

    def scores(self, images: Examples) -> Floats:
        with torch.no_grad():
            size = 1 if self._bfloat16 else self._settings.batch  # bfloat16 rounds by batch
            batches = (to_device(batch.pixels(), self._device) for batch in images.batches(size))
            return torch.cat([self._prompted(x, self._query(x))[0] for x in batches]).cpu().numpy()

    def state(self) -> State:
        return save_weights(self.prompts, "prompts") | {"network": self._hash}

    def load(self, state: State) -> None:
        if state["network"] != self._hash:
            raise EverlearnError(f"The weights of {self._settings.network} have changed since this model was taught.")
        with seeded(0):
            self.prompts.head = widen(self.prompts.head, len(state["prompts.head.bias"]))
        load_weights(self.prompts, state, "prompts")

    def parameters(self) -> int:
        return parameter_count(self.prompts)

    def _tokens(self, pixels: Tensor) -> Tensor:
        x = interpolate((pixels.permute(0, 3, 1, 2).float() - self._mean) / self._std, self._side, mode="bicubic")
        with mixed_precision(self._settings.mixed), autocast(self._device), exact_convolutions():
            tokens: Tensor = self._vit(pixel_values=x, interpolate_pos_encoding=True).last_hidden_state
        return tokens.float()

    def _query(self, pixels: Tensor) -> Tensor:
        return normalize(self._tokens(pixels)[:, 0])

    def _prompted(self, pixels: Tensor, queries: Tensor) -> tuple[Tensor, Tensor]:
        """The logits, from the mean of the prompts' outputs; and how well the chosen keys match."""
        match, chosen = (queries @ normalize(self.prompts.keys).T).topk(min(self._settings.chosen, self._settings.pool))
        prompts = embedding(chosen, self.prompts.tokens.flatten(1)).view(len(pixels), -1, queries.shape[1])
        with self._vit.embeddings.register_forward_hook(lambda _, inputs, patches: torch.cat([prompts, patches], 1)):
            tokens = self._tokens(pixels)
        return self.prompts.head(tokens[:, : prompts.shape[1]].mean(dim=1)), match.sum(dim=1).mean()


class L2pEr(L2p):
    traits = Traits("l2p-er", L2pSettings, memory=500, encoder=False)
    replays = True
