import numpy as np
import pytest
import timm
import torch
import transformers
from safetensors.numpy import save_file

from everlearn import EverlearnError, Learner
from everlearn.encoders import registry
from everlearn.encoders.text import DEFAULT, find_anchors
from pictures import picture, scores, teach

TOWER = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    tokeniser = transformers.AutoTokenizer.from_pretrained(DEFAULT)
    text = TOWER | {"vocab_size": len(tokeniser), "eos_token_id": tokeniser.sep_token_id}
    vision = TOWER | {"image_size": 32, "patch_size": 8}
    model = transformers.CLIPModel(transformers.CLIPConfig(text_config=text, vision_config=vision, projection_dim=24))
    for part in (model, tokeniser):
        part.save_pretrained(folder := tmp_path_factory.getbasetemp() / "clip")
    return model.eval(), tokeniser, str(folder)


def encoded(name, size=0):
    encoder = registry.load(registry.choose(name, size), "cpu")
    pixels = np.stack([picture(colour, size=(encoder.size,) * 2) for colour in ("red", "blue")])
    features = encoder.encode(pixels)
    assert np.array_equal(features[1:], encoder.encode(pixels[1:]))
    x = (torch.tensor(pixels) / 255 - torch.tensor([0.485, 0.456, 0.406])) / torch.tensor([0.229, 0.224, 0.225])
    return features, x.permute(0, 3, 1, 2)


@torch.no_grad()
def test_clip_gives_its_projected_image_features(clip):
    model, _, folder = clip
    features, x = encoded(folder)
    assert np.allclose(features, model.visual_projection(model.vision_model(x).pooler_output), atol=1e-4)
    assert encoded(folder, size=48)[0].shape == (2, 24)


@torch.no_grad()
def test_a_vit_gives_its_class_token_and_not_its_pooler(tiny_vit):
    features, x = encoded(tiny_vit)
    assert np.allclose(features, transformers.ViTModel.from_pretrained(tiny_vit)(x).last_hidden_state[:, 0], atol=1e-3)


@torch.no_grad()
@pytest.mark.parametrize("name", ["timm/resnet18.a1_in1k", "resnet18"])
def test_a_timm_model_gives_its_pooled_features(name):
    features, x = encoded(name, size=64)
    assert np.allclose(features, timm.create_model("resnet18.a1_in1k", True, num_classes=0).eval()(x), atol=1e-3)


def test_a_model_with_a_torch_encoder_reopens(path, clip):
    teach(learner := Learner(path, encoder=clip[2]), red=3, blue=3)
    assert scores(Learner(path)) == scores(learner)


def test_pickled_weights_are_never_loaded(tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "vit"}')
    (tmp_path / "pytorch_model.bin").write_bytes(b"not read")
    with pytest.raises(EverlearnError, match="Pickled"):
        teach(Learner(encoder=tmp_path), red=1)


def test_a_language_model_is_no_image_encoder():
    with pytest.raises(EverlearnError, match="Choose a vision model"):
        teach(Learner(encoder=DEFAULT), red=1)


def test_anchors_follow_meaning():
    (oak, pine, lorry), _ = find_anchors(DEFAULT, ["oak_tree", "pine_tree", "lorry"])
    assert oak @ pine > oak @ lorry + 0.1
    assert np.array_equal(oak, find_anchors(DEFAULT, ["x"], "This is an image of oak tree")[0][0])


@torch.no_grad()
def test_anchors_come_from_clips_text_tower(clip):
    model, tokeniser, folder = clip
    tokens = tokeniser("This is an image of wren", return_tensors="pt").input_ids
    expected = torch.nn.functional.normalize(model.text_projection(model.text_model(tokens).pooler_output))
    assert np.allclose(find_anchors(folder, ["wren"])[0], expected, atol=1e-5)


def test_names_that_are_codes_get_a_warning():
    with pytest.warns(UserWarning, match=r"nothing of 007, n01443537\."):
        find_anchors(DEFAULT, ["007", "ox", "猫", "n01443537"])


def test_anchors_come_from_a_file(tmp_path):
    save_file({"wren": np.array([3.0, 4.0])}, file := str(tmp_path / "anchors.safetensors"))
    assert np.allclose(find_anchors(file, ["wren"])[0], [[0.6, 0.8]])
    with pytest.raises(EverlearnError, match="no anchor for robin"):
        find_anchors(file, ["robin"])
