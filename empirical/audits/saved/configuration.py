"""What a model's configuration says about its arithmetic, and which of its keys were not understood."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any

from bounds.core import InputError


@dataclass(frozen=True)
class ModelType:
    """A Hugging Face ``model_type`` whose code was compared with its layout."""

    layout: str
    class_prefix: str
    reads: dict[str, str]
    """The keys that change its arithmetic, each with our name for that setting."""
    implied: dict[str, Any] = field(default_factory=dict)
    """What its code takes where the configuration has no such key."""


def _same(*names: str) -> dict[str, str]:
    return {name: name for name in names}


_SIZES = {"num_attention_heads": "H", "num_hidden_layers": "L", "max_position_embeddings": "N"}
_ENCODER = _SIZES | {"hidden_act": "activation", "layer_norm_eps": "norm_eps"} | _same("pruned_heads")
_BERT = _ENCODER | {"is_decoder": "causal"} | _same("pad_token_id")
_GPT2 = {
    "n_head": "H",
    "n_layer": "L",
    "n_positions": "N",
    "activation_function": "activation",
    "layer_norm_epsilon": "norm_eps",
} | _same("scale_attn_weights", "scale_attn_by_inverse_layer_idx", "pruned_heads")
_DISTILBERT = {"n_heads": "H", "n_layers": "L", "max_position_embeddings": "N"}
_DISTILBERT |= _same("activation", "pruned_heads")
_LLAMA = _SIZES | {"hidden_act": "activation", "rms_norm_eps": "norm_eps", "rope_parameters": "rope_scaling"}
_LLAMA |= _same("rope_theta", "rope_scaling")
_QWEN2 = _LLAMA | _same("sliding_window", "use_sliding_window", "max_window_layers", "layer_types")
_QWEN2_IMPLIES = {"sliding_window": 4096, "use_sliding_window": False, "max_window_layers": 28}

MODEL_TYPES = {
    "gpt2": ModelType("gpt2", "GPT2", _GPT2),
    "bert": ModelType("bert", "Bert", _BERT),
    "roberta": ModelType("roberta", "Roberta", _BERT),
    "xlm-roberta": ModelType("roberta", "XLMRoberta", _BERT),
    "camembert": ModelType("roberta", "Camembert", _BERT),
    "distilbert": ModelType("distilbert", "DistilBert", _DISTILBERT, {"norm_eps": 1e-12}),
    "vit": ModelType("vit", "ViT", _ENCODER),
    "llama": ModelType("llama", "Llama", _LLAMA),
    "mistral": ModelType("llama", "Mistral", _LLAMA | _same("sliding_window"), {"sliding_window": 4096}),
    "qwen2": ModelType("llama", "Qwen2", _QWEN2, _QWEN2_IMPLIES),
}

# Any other configuration, such as nanoGPT's, is searched for every name that we know.
_ANY = {"nhead": "H", "block_size": "N"} | _GPT2 | _DISTILBERT | _BERT | _QWEN2
_ANY |= _same("H", "L", "N", "norm_eps", "causal", "logit_scale")

_HARMLESS = """
    model_type architectures auto_map tie_word_embeddings position_embedding_type add_cross_attention
    is_encoder_decoder is_decoder tie_encoder_decoder

    vocab_size type_vocab_size hidden_size intermediate_size n_embd n_inner n_ctx n_special dim hidden_dim
    head_dim num_key_value_heads image_size patch_size num_channels encoder_stride pooler_* summary_*
    attention_bias mlp_bias qkv_bias sinusoidal_pos_embds id2label label2id num_labels

    *dropout* *pdrop initializer_range problem_type finetuning_task gradient_checkpointing pretraining_tp
    _* transformers* *dtype use_bfloat16 use_cache output_* return_dict* torchscript tf_legacy_loss
    chunk_size_feed_forward reorder_and_upcast_attn tokenizer_class tie_weights_ directionality
    is_llama_config rope_interleaved use_mrope

    *_token_id *_token_ids task_specific_params prefix max_length min_length do_sample early_stopping
    num_beam* num_return_sequences temperature top_k top_p typical_p *_penalty *no_repeat_ngram_size
    remove_invalid_values bad_words_ids *suppress_tokens
""".split()  # noqa: SIM905
"""In turn: keys that are read elsewhere; sizes that the tensors show; training and storage; generation."""


def model_type(config: Mapping[str, Any]) -> ModelType | None:
    return MODEL_TYPES.get(str(config.get("model_type")))


def configured_settings(config: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that a configuration gives, under our names."""
    if config.get("position_embedding_type") not in (None, "absolute"):
        raise InputError(f"positions of type {config['position_embedding_type']!r} are not supported")
    if config.get("add_cross_attention") or config.get("is_encoder_decoder"):
        raise InputError("models with cross-attention are not supported")
    if config.get("quantization_config"):
        raise InputError("the model is quantised: dequantise it first")
    known = model_type(config) or ModelType("", "", _ANY)
    found = {name: value for name, value in known.implied.items() if name not in known.reads.keys() & config}
    found |= {name: config[key] for key, name in known.reads.items() if config.get(key) not in (None, {})}
    if "is_decoder" in config and not config["is_decoder"] and "causal" not in config:
        # Every configuration has this key, and decoders such as GPT-2 leave it false.
        found.pop("causal", None)
    if not found.pop("use_sliding_window", True):
        found.pop("sliding_window", None)
    if isinstance(found.get("rope_scaling"), dict) and "rope_theta" in found["rope_scaling"]:
        found["rope_theta"] = found["rope_scaling"]["rope_theta"]
    return found


def unread_keys(config: Mapping[str, Any], known: ModelType) -> list[str]:
    """The keys that are set, were not read, and are not known to leave the arithmetic alone."""
    return [
        key
        for key, value in config.items()
        if value not in (None, {})
        and key not in known.reads
        and not any(fnmatchcase(str(key), pattern) for pattern in _HARMLESS)
    ]
