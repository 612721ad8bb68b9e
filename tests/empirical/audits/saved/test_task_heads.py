"""Every class that `transformers` offers for each accepted family, on a sequence longer than any window."""

import importlib

import pytest
import torch
import transformers as hf
from safetensors.torch import load_file, save_file

from empirical.audits.network.forward_check import check_forward
from empirical.audits.saved.configuration import MODEL_TYPES
from tests.empirical.audits.hugging_face import IDS, assert_same_output, save, tiny
from tests.empirical.audits.support import opened

IMAGE = torch.randn(3, 8, 8, generator=torch.Generator().manual_seed(0))


def offered(model_type):
    name = model_type.replace("-", "_")
    code = importlib.import_module(f"transformers.models.{name}.modeling_{name}")
    own = [
        kind for kind in vars(code).values() if isinstance(kind, type) and kind.__module__ == code.__name__
    ]
    names = [kind.__name__ for kind in own if issubclass(kind, hf.PreTrainedModel)]
    return [name for name in names if hasattr(hf, name) and not name.endswith("PreTrainedModel")]


def output_of(model, sequence):
    name = type(model).__name__
    output = model(sequence[None, None] if "MultipleChoice" in name else sequence[None])
    if "QuestionAnswering" in name:
        return torch.stack([output.start_logits, output.end_logits], -1)
    if "MaskedImage" in name:
        return torch.nn.functional.unfold(output.reconstruction, 4, stride=4).mT
    return next(output[key] for key in ("logits", "prediction_logits", "last_hidden_state") if key in output)


def compare(name, folder):
    real = tiny(
        name, **({"is_decoder": True} if name.endswith(("BertLMHeadModel", "rtaForCausalLM")) else {})
    )
    sequence = IMAGE if name.startswith("ViT") else IDS
    for model in opened(real), opened(save(real, folder)):
        assert_same_output(model, output_of(real, sequence), sequence.double() if sequence is IMAGE else IDS)
        assert check_forward(model) < 1e-4
        assert model.doubts(checked=model.module is not None) == []


@pytest.mark.verify
@pytest.mark.parametrize("model_type", MODEL_TYPES)
def test_every_class_of_a_family(model_type, tmp_path):
    assert len(offered(model_type)) >= 3
    for name in offered(model_type):
        compare(name, tmp_path / name)


@pytest.mark.parametrize(
    "name", ["RobertaForMultipleChoice", "MistralForCausalLM", "Qwen2ForSequenceClassification"]
)
def test_one_class(name, tmp_path):
    compare(name, tmp_path)


def test_a_pooler_left_in_a_token_classifiers_file_is_not_its_head(tmp_path):
    real = tiny("BertForTokenClassification")
    file = save(real, tmp_path) / "model.safetensors"
    pooler = {"bert.pooler.dense.weight": torch.eye(8), "bert.pooler.dense.bias": torch.ones(8)}
    save_file({name: tensor.clone() for name, tensor in load_file(file).items()} | pooler, file)
    network = opened(tmp_path)
    assert network.unused.keys() == pooler.keys()
    assert_same_output(network, real(IDS[None]).logits)
