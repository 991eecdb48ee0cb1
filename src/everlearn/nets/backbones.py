"""Trainable networks by name, from uint8 pixels to pooled features."""

from typing import Any, Self

import torch
from torch import Tensor, nn

from everlearn.encoders.devices import autocast
from everlearn.encoders.torch_runtime import loading
from everlearn.encoders.weights import find_weights
from everlearn.errors import EverlearnError
from everlearn.nets import resnet32, small
from everlearn.nets.cuda_graphs import through
from everlearn.nets.layers import Parts

BUILT_IN = {"small": (small.small_network, small.WIDTH), "resnet32": (resnet32.resnet32, resnet32.WIDTH)}


class Backbone(nn.Module):
    """`config` is JSON from which the same layers can be made again, with no download."""

    def __init__(self, config: dict[str, Any], weights: str | None = None) -> None:
        super().__init__()
        self.config, self.pretrained = config, bool(config["pretrained"])
        self.upper: nn.Module = nn.Identity()
        if config["name"] in BUILT_IN:
            make, self.width = BUILT_IN[config["name"]]
            self.lower, self.upper = make()
        else:
            import timm

            model = timm.create_model(weights or config["name"], bool(weights), num_classes=0, **config["options"])
            self.lower, self.width = model, getattr(model, "head_hidden_size", None) or model.num_features
        mean, std = 255 * torch.tensor([config["mean"], config["std"]]).view(2, 3, 1, 1)
        self.mean, self.std = nn.Buffer(mean, persistent=False), nn.Buffer(std, persistent=False)

    def fit_stem(self, pixels: Tensor) -> None:
        """Fit the whitening stem, if there is one, on some of the first lesson's images."""
        for stem in self.modules():
            if isinstance(stem, small.WhiteningStem):
                stem.fit(self.normalise(pixels[:: 1 + pixels.numel() // 2**22]))

    def normalise(self, pixels: Tensor) -> Tensor:
        if self.config.get("levels"):
            return standardise(pixels.float()).permute(0, 3, 1, 2)
        return (pixels.permute(0, 3, 1, 2).float() - self.mean) / self.std

    def forward(self, pixels: Tensor) -> Tensor:
        with autocast(pixels.device):
            return global_pool(through(self.normalise(pixels), self.lower, self.upper))

    def parts(self) -> Parts:
        return {"lower": self.lower, "upper": self.upper}

    def train(self, mode: bool = True) -> Self:
        """Pretrained statistics are better than those of a lesson, which may be a few images of one class."""
        return super().train(mode and not self.pretrained)


def standardise(pixels: Tensor) -> Tensor:
    """Each image by the mean and deviation of its middle, where its subject is. A bright sky is softly cut at 3."""
    side = int(pixels.shape[1])
    middle = pixels[:, side // 5 : side - side // 5, side // 5 : side - side // 5]
    mean = middle.mean(dim=(1, 2, 3), keepdim=True)
    spread = ((middle - mean).square().mean(dim=(1, 2, 3), keepdim=True) + 4).sqrt()  # a blank image stays blank
    return 3 * torch.tanh((pixels - mean) / (3 * spread))


def global_pool(x: Tensor) -> Tensor:
    """Averaged with the channels last, as they lie in memory: the gradient then comes back in that layout too."""
    return (x.permute(0, 2, 3, 1).mean(dim=(1, 2)) if x.ndim == 4 else x).float()


def new_backbone(name: str, size: int, *, pretrained: bool) -> Backbone:
    if name in BUILT_IN:
        return Backbone({"name": name, "pretrained": False, "mean": [0.5] * 3, "std": [0.25] * 3})
    import timm

    if not pretrained:
        architecture = name.removeprefix("timm/").partition(".")[0]
        if not timm.is_model(architecture):
            raise EverlearnError(f"There is no network {name!r}. Choose {', '.join(BUILT_IN)} or a timm model's name.")
        return Backbone(_timm_config(architecture, timm.models.get_pretrained_cfg(architecture).to_dict(), size, False))
    weights = find_weights(name)
    if "architecture" not in weights.config:
        raise EverlearnError(f"{name} is not a timm model. Choose one such as timm/resnet18.a1_in1k.")
    with loading(weights):
        config = _timm_config(weights.config["architecture"], weights.config["pretrained_cfg"], size, True)
        return Backbone(config, f"local-dir:{weights.folder}")


def _timm_config(architecture: str, stated: dict[str, Any], size: int, pretrained: bool) -> dict[str, Any]:
    options = {"img_size": size} if stated.get("fixed_input_size") else {}
    mean, std = (list(stated[name]) for name in ("mean", "std"))
    return {"name": architecture, "pretrained": pretrained, "options": options, "mean": mean, "std": std}
