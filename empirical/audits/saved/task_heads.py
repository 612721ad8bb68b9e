"""The task head of each Hugging Face class, by layout and by the end of the class's name."""

import re
from collections.abc import Mapping
from typing import Any

Entry = dict[str, Any]

ACTIVATION = {"step": "activation"}
_FIRST, _LAST, _PATCHES = ({"step": "pool", "at": at} for at in ("first", "last", "rest"))


def linear(tensor: str, role: str, **options: str) -> Entry:
    return {"step": "linear", "tensor": tensor, "role": role, **options}


def _named(activation: str) -> Entry:
    return ACTIVATION | {"name": activation}


def _on_first_token(hidden: str, activation: str, output: str) -> list[Entry]:
    return [_FIRST, linear(hidden, "pooler"), _named(activation), linear(output, "output")]


def _words(hidden: str, activation: Entry, norm: str, decoder: str, **bias: str) -> list[Entry]:
    output = linear(decoder, "output", tied="embeddings.word_embeddings", **bias)
    return [linear(hidden, "transform"), activation, {"step": "layer_norm", "tensor": norm}, output]


_BERT_WORDS = _words(
    "cls.predictions.transform.dense",
    ACTIVATION,
    "cls.predictions.transform.LayerNorm",
    "cls.predictions.decoder",
    bias="cls.predictions.bias",
)
_ROBERTA_WORDS = _words(
    "lm_head.dense", _named("gelu"), "lm_head.layer_norm", "lm_head.decoder", bias="lm_head.bias"
)
_GPT2_WORDS = [linear("lm_head", "output", tied="wte", stored="out,in")]
_POOLED = _on_first_token("pooler.dense", "tanh", "classifier")
_DISTILBERT_POOLED = _on_first_token("pre_classifier", "relu", "classifier")
_PER_TOKEN = {
    "ForTokenClassification": [linear("classifier", "output", stored="out,in")],
    "ForQuestionAnswering": [linear("qa_outputs", "output", stored="out,in")],
}
_SCORE = [_LAST, linear("score", "output", stored="out,in")]

TASK_HEADS: dict[str, dict[str, list[Entry]]] = {
    "gpt2": {"LMHeadModel": _GPT2_WORDS, "DoubleHeadsModel": _GPT2_WORDS, "ForSequenceClassification": _SCORE}
    | _PER_TOKEN,
    "bert": dict.fromkeys(["ForMaskedLM", "LMHeadModel", "ForPreTraining"], _BERT_WORDS)
    | dict.fromkeys(["ForSequenceClassification", "ForMultipleChoice"], _POOLED)
    | {"ForNextSentencePrediction": _on_first_token("pooler.dense", "tanh", "cls.seq_relationship")}
    | _PER_TOKEN,
    "roberta": dict.fromkeys(["ForMaskedLM", "ForCausalLM"], _ROBERTA_WORDS)
    | {"ForSequenceClassification": _on_first_token("classifier.dense", "tanh", "classifier.out_proj")}
    | {"ForMultipleChoice": _POOLED}
    | _PER_TOKEN,
    "distilbert": {
        "ForMaskedLM": _words("vocab_transform", ACTIVATION, "vocab_layer_norm", "vocab_projector")
    }
    | dict.fromkeys(["ForSequenceClassification", "ForMultipleChoice"], _DISTILBERT_POOLED)
    | _PER_TOKEN,
    "vit": {
        "ForImageClassification": [_FIRST, linear("classifier", "output")],
        "ForMaskedImageModeling": [_PATCHES, linear("decoder.0", "output")],
    },
    "llama": {
        "ForCausalLM": [linear("lm_head", "output", tied="embed_tokens")],
        "ForSequenceClassification": _SCORE,
        "ForTokenClassification": [linear("score", "output")],
        "ForQuestionAnswering": _PER_TOKEN["ForQuestionAnswering"],
    },
}
"""Where no class is named, the first head whose tensors exist is tried. A plain ``Model`` has none."""


def named_class(config: Mapping[str, Any]) -> tuple[str, str]:
    """The configuration's one class, as its family and its task: ``("Bert", "ForMaskedLM")``. Or blanks."""
    names = config.get("architectures")
    name = names[0] if isinstance(names, list) and len(names) == 1 else ""
    match = re.fullmatch(r"(\w+?)(For[A-Z]\w+|LMHeadModel|DoubleHeadsModel|Model)", str(name)[:200])
    return (match[1], match[2]) if match else ("", "")
