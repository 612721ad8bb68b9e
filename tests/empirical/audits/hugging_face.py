"""Tiny models that `transformers` builds, with random weights."""

import copy
import json

import torch
import transformers as hf

from empirical.audits.network.steps import run
from tests.empirical.audits.support import scrambled

SIZES = {"hidden_size": 8, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 12}
TEXT = SIZES | {"vocab_size": 13, "max_position_embeddings": 64}
GPT2 = {"n_embd": 8, "n_layer": 2, "n_head": 2, "vocab_size": 13, "n_positions": 64}
GPT2 |= {"eos_token_id": 1, "bos_token_id": 1}
DISTILBERT = {"dim": 8, "n_layers": 2, "n_heads": 2, "hidden_dim": 12, "vocab_size": 13}
VIT = SIZES | {"image_size": 8, "patch_size": 4, "encoder_stride": 4}
LLAMA = TEXT | {"hidden_size": 16, "num_attention_heads": 4, "num_key_value_heads": 2}
WINDOW = 20
SIZES_OF = {
    **dict.fromkeys(["bert", "roberta", "xlm-roberta", "camembert"], TEXT),
    "gpt2": GPT2,
    "distilbert": DISTILBERT,
    "vit": VIT,
    "llama": LLAMA,
    "mistral": LLAMA | {"sliding_window": WINDOW},
    "qwen2": LLAMA | {"sliding_window": WINDOW, "use_sliding_window": True, "max_window_layers": 1},
}
IDS = torch.randint(2, 13, (2 * WINDOW + 7,), generator=torch.Generator().manual_seed(0))


def tiny(name, seed=0, **options):
    kind = getattr(hf, name)
    sizes = copy.deepcopy(SIZES_OF.get(kind.config_class.model_type, LLAMA) | options)
    return scrambled(kind(kind.config_class(**sizes)), seed).eval()


def save(model, folder, **changed):
    """``changed`` keys of the configuration are rewritten in the file."""
    model.save_pretrained(folder)
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changed))
    return folder


def assert_same_output(network, expected, sequence=IDS):
    (rebuilt,) = run(network.steps, [sequence])
    torch.testing.assert_close(rebuilt.flatten().float(), expected.detach().flatten(), atol=1e-4, rtol=1e-4)
