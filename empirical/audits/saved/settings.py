"""What a forward pass needs and the weights do not say, from the user, the configuration or the layout."""

import math
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from bounds.core import InputError, unknown
from empirical.audits.network.steps import ACTIVATIONS
from empirical.audits.saved.configuration import configured_settings
from empirical.inputs import numbers

_ALSO_CALLED = {"swish": "silu"} | dict.fromkeys(["gelu_new", "gelu_pytorch_tanh", "gelu_fast"], "gelu_tanh")

_SIZE, _INDEX = numbers.whole_numbers(1, 10**18), numbers.whole_numbers(0, 10**18)
_TRUTH = numbers.Range("true or false", bool, {})
_SETTINGS = {
    **dict.fromkeys(["H", "L", "N", "sliding_window"], _SIZE),
    **dict.fromkeys(["pad_token_id", "max_window_layers"], _INDEX),
    **dict.fromkeys(["norm_eps", "logit_scale", "rope_theta"], numbers.POSITIVE),
    **dict.fromkeys(["activation", "prefix"], numbers.Range("text", str, {})),
    **dict.fromkeys(["causal", "scale_attn_weights", "scale_attn_by_inverse_layer_idx"], _TRUTH),
    **dict.fromkeys(["rope_scaling", "pruned_heads"], numbers.Range("a table", dict, {})),
    "layer_types": numbers.Range("a list", list, {}),
}


class Settings:
    """Looks each setting up in turn, and remembers which values were used and which only assumed."""

    def __init__(
        self, given: Mapping[str, Any], config: Mapping[str, Any], defaults: Mapping[str, Any]
    ) -> None:
        for name in [*given, *defaults]:
            if name not in _SETTINGS:
                raise InputError(unknown("setting", name, _SETTINGS))
        configured = configured_settings(config)
        given = {name: value for name, value in given.items() if value is not None}
        self._known = configured | given
        self.overruled = {name for name in given.keys() - {"prefix"} if given[name] != configured.get(name)}
        """The user's settings that the configuration does not bear out."""
        self._defaults = defaults
        self.used: dict[str, Any] = {}
        self.assumed: set[str] = set()

    def get(self, name: str) -> Any:
        """The setting, or None."""
        value = self._known.get(name, self._defaults.get(name))
        if value is not None:
            _SETTINGS[name].check(**{name: value})
            self.used[name] = value
        return value

    def need(self, name: str) -> Any:
        """A setting without which the forward pass is not defined."""
        if self.get(name) is None:
            how = "--heads, or H= in Python" if name == "H" else f"--set {name}=VALUE, or settings= in Python"
            what = "the number of heads" if name == "H" else f"the setting {name}"
            raise InputError(f"the weights do not show {what}, and no configuration gives it: pass {how}")
        if name not in self._known:
            self.assumed.add(name)
        return self.used[name]

    def heads(self, layer: int) -> int:
        """The heads that pruning left in a layer."""
        H, by_layer = self.need("H"), self.get("pruned_heads") or {}
        pruned = by_layer.get(layer, by_layer.get(str(layer), []))
        are_heads = isinstance(pruned, list | set) and all(head in range(H) for head in pruned)
        if not are_heads or len({*pruned}) == H:
            raise InputError(f"pruned_heads must list some of layer {layer}'s {H} heads, not {pruned!r:.80}")
        return H - len({*pruned})

    def window(self, layer: int) -> int | None:
        """How many of the latest tokens a query sees, itself included. None for all."""
        if (window := self.get("sliding_window")) is None:
            return None
        if (kinds := self.get("layer_types")) is None:
            return window if layer >= (self.get("max_window_layers") or 0) else None
        if kinds[layer : layer + 1] not in (["sliding_attention"], ["full_attention"]):
            raise InputError(f"layer_types must give layer {layer} as sliding_attention or full_attention")
        return window if kinds[layer] == "sliding_attention" else None

    def logit_scale(self, m_h: int, layer: int) -> float:
        if (scale := self.get("logit_scale")) is None:
            scale = 1.0 if self.get("scale_attn_weights") is False else m_h**-0.5
        return scale / (layer + 1) if self.get("scale_attn_by_inverse_layer_idx") else scale

    def rotary_frequencies(self, m_h: int) -> Tensor:
        """The angle by which each of a head's m_h/2 planes turns from one position to the next."""
        if m_h % 2:
            raise InputError(f"rotary positions need an even head dimension, not {m_h}: is H right?")
        frequencies = self.need("rope_theta") ** -(torch.arange(0, m_h, 2, dtype=torch.float64) / m_h)
        scaling = self.get("rope_scaling") or {}
        kind = scaling.get("rope_type", scaling.get("type", "default"))
        if kind not in ("default", "linear", "llama3") or scaling.get("partial_rotary_factor", 1) != 1:
            raise InputError(
                f"rotary scaling must be default, linear or llama3 on whole heads, not {scaling}"
            )
        if kind == "default":
            return frequencies

        def number(name: str) -> float:
            numbers.POSITIVE.check(**{f"rope_scaling's {name}": scaling.get(name)})
            return scaling[name]

        slowed = frequencies / number("factor")
        if kind == "linear":
            return slowed
        turns = number("original_max_position_embeddings") * frequencies / (2 * math.pi)
        low, high = number("low_freq_factor"), number("high_freq_factor")
        return torch.lerp(slowed, frequencies, ((turns - low) / (high - low)).clamp(0, 1))


def activation_name(name: str) -> str:
    name = _ALSO_CALLED.get(name, name)
    if name not in ACTIVATIONS:
        raise InputError(unknown("activation", name, ACTIVATIONS))
    return name
