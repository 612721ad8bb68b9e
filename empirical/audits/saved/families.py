"""The built-in layouts. Each is plain data, in the format that docs/reference/audit.md describes."""

from typing import Any

from empirical.audits.saved.configuration import MODEL_TYPES
from empirical.audits.saved.task_heads import ACTIVATION, TASK_HEADS, Entry, linear

Layout = dict[str, Any]

_OTHER_HEAD = "a task head that the audited output does not pass through"
_INDICES = dict.fromkeys(["*position_ids", "*token_type_ids"], "fixed indices, not weights")
_OTHER_HEADS = dict.fromkeys(
    [
        "*pooler.*",
        "cls.*",
        "lm_head.*",
        "vocab_*",
        "*classifier.*",
        "qa_outputs.*",
        "score.*",
        "multiple_choice_head.*",
    ],
    _OTHER_HEAD,
)


def _norm(tensor: str, kind: str = "layer_norm") -> Entry:
    return {"step": kind, "tensor": tensor}


def _attention(within: str, q: str, k: str, v: str, o: str) -> Entry:
    return {"step": "attention", "q": within + q, "k": within + k, "v": within + v, "o": within + o}


def _mlp(up: str, down: str) -> list[Entry]:
    return [linear(up, "up"), ACTIVATION, linear(down, "down")]


def _pre_norm(first: Entry, attention: Entry, second: Entry, mlp: list[Entry]) -> list[Entry]:
    return [{"step": "residual", "steps": [first, attention]}, {"step": "residual", "steps": [second, *mlp]}]


def _post_norm(first: Entry, attention: Entry, second: Entry, mlp: list[Entry]) -> list[Entry]:
    return [{"step": "residual", "steps": [attention]}, first, {"step": "residual", "steps": mlp}, second]


def _outputs(family: str) -> list[list[Entry]]:
    return list(TASK_HEADS[family].values())


_GPT2: Layout = {
    "name": "gpt2",
    "stored": "in,out",
    "settings": {"activation": "gelu_tanh", "norm_eps": 1e-5, "causal": True},
    "input": [{"step": "embedding", "tokens": "wte", "positions": "wpe"}],
    "layer_name": "h.{layer}",
    "layer": _pre_norm(
        _norm("ln_1"),
        {"step": "attention", "qkv": "attn.c_attn", "o": "attn.c_proj"},
        _norm("ln_2"),
        _mlp("mlp.c_fc", "mlp.c_proj"),
    ),
    "final": [_norm("ln_f")],
    "outputs": _outputs("gpt2"),
    "unused": dict.fromkeys(["*.attn.bias", "*.attn.masked_bias"], "the causal mask, not weights")
    | _OTHER_HEADS,
}

_NANOGPT: Layout = _GPT2 | {
    "name": "nanogpt",
    "stored": "out,in",
    "settings": _GPT2["settings"] | {"activation": "gelu"},
}

_BERT_EMBEDDING = {
    "step": "embedding",
    "tokens": "embeddings.word_embeddings",
    "positions": "embeddings.position_embeddings",
}
_BERT_TYPES = {"types": "embeddings.token_type_embeddings"}

_BERT: Layout = {
    "name": "bert",
    "settings": {"activation": "gelu", "norm_eps": 1e-12},
    "input": [_BERT_EMBEDDING | _BERT_TYPES, _norm("embeddings.LayerNorm")],
    "layer_name": "encoder.layer.{layer}",
    "layer": _post_norm(
        _norm("attention.output.LayerNorm"),
        _attention("attention.", "self.query", "self.key", "self.value", "output.dense"),
        _norm("output.LayerNorm"),
        _mlp("intermediate.dense", "output.dense"),
    ),
    "outputs": _outputs("bert"),
    "unused": _INDICES | {"cls.predictions.bias": "a second name for the decoder's bias"} | _OTHER_HEADS,
}

_ROBERTA: Layout = _BERT | {
    "name": "roberta",
    "settings": {"activation": "gelu", "norm_eps": 1e-5, "pad_token_id": 1},
    "input": [_BERT_EMBEDDING | _BERT_TYPES | {"after_padding": True}, _norm("embeddings.LayerNorm")],
    "outputs": _outputs("roberta"),
    "unused": _INDICES | {"lm_head.bias": "a second name for the decoder's bias"} | _OTHER_HEADS,
}

_DISTILBERT: Layout = {
    "name": "distilbert",
    "settings": {"activation": "gelu", "norm_eps": 1e-12},
    "input": [_BERT_EMBEDDING, _norm("embeddings.LayerNorm")],
    "layer_name": "transformer.layer.{layer}",
    "layer": _post_norm(
        _norm("sa_layer_norm"),
        _attention("attention.", "q_lin", "k_lin", "v_lin", "out_lin"),
        _norm("output_layer_norm"),
        _mlp("ffn.lin1", "ffn.lin2"),
    ),
    "outputs": _outputs("distilbert"),
    "unused": _INDICES | _OTHER_HEADS,
}


_VIT_PATCHES = {
    "step": "patches",
    "projection": "embeddings.patch_embeddings.projection",
    "class_token": "embeddings.cls_token",
    "positions": "embeddings.position_embeddings",
}

_VIT: Layout = {
    "name": "vit",
    "settings": {"activation": "gelu", "norm_eps": 1e-12},
    "input": [_VIT_PATCHES],
    "layer_name": "encoder.layer.{layer}",
    "layer": _pre_norm(
        _norm("layernorm_before"),
        _attention("attention.", "attention.query", "attention.key", "attention.value", "output.dense"),
        _norm("layernorm_after"),
        _mlp("intermediate.dense", "output.dense"),
    ),
    "final": [_norm("layernorm")],
    "outputs": _outputs("vit"),
    "unused": {"*mask_token": "replaces masked patches in pre-training only"} | _OTHER_HEADS,
}

# From version 5, transformers renames the tensors as it loads them.
_VIT_LOADED: Layout = _VIT | {
    "layer_name": "layers.{layer}",
    "layer": _pre_norm(
        _norm("layernorm_before"),
        _attention("attention.", "q_proj", "k_proj", "v_proj", "o_proj"),
        _norm("layernorm_after"),
        _mlp("mlp.fc1", "mlp.fc2"),
    ),
}

_GATE = {
    "step": "product",
    "branches": [[linear("mlp.gate_proj", "gate"), ACTIVATION], [linear("mlp.up_proj", "up")]],
}

_LLAMA: Layout = {
    "name": "llama",
    "settings": {"activation": "silu", "norm_eps": 1e-6, "causal": True, "rope_theta": 10000.0},
    "input": [{"step": "embedding", "tokens": "embed_tokens"}],
    "layer_name": "layers.{layer}",
    "layer": _pre_norm(
        _norm("input_layernorm", "rms_norm"),
        _attention("self_attn.", "q_proj", "k_proj", "v_proj", "o_proj") | {"rotary": True},
        _norm("post_attention_layernorm", "rms_norm"),
        [_GATE, linear("mlp.down_proj", "down")],
    ),
    "final": [_norm("norm", "rms_norm")],
    "outputs": _outputs("llama"),
    "unused": {"*.inv_freq": "rotary frequencies, which the settings give"} | _OTHER_HEADS,
}


def _torch_encoder(name: str, arrange: Any) -> Layout:
    attention = {"step": "attention", "qkv": "self_attn.in_proj", "o": "self_attn.out_proj"}
    return {
        "name": name,
        "settings": {"activation": "relu", "norm_eps": 1e-5},
        "layer_name": "layers.{layer}",
        "layer": arrange(_norm("norm1"), attention, _norm("norm2"), _mlp("linear1", "linear2")),
        "final": [_norm("norm") | {"optional": True}],
    }


_PRE_NORM = _torch_encoder("torch-pre-norm", _pre_norm)
_POST_NORM = _torch_encoder("torch-post-norm", _post_norm)

LAYOUTS = (_GPT2, _NANOGPT, _BERT, _ROBERTA, _DISTILBERT, _VIT, _VIT_LOADED, _LLAMA, _PRE_NORM, _POST_NORM)
FAMILIES = list(dict.fromkeys(layout["name"] for layout in LAYOUTS))


def layouts_named(name: str) -> list[Layout]:
    """By the name of a family, or of a Hugging Face model type."""
    family = MODEL_TYPES[name].layout if name in MODEL_TYPES else name
    return [layout for layout in LAYOUTS if layout["name"] == family]
