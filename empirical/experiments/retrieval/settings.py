"""The ranges of the sparse-retrieval experiments' settings. A name has the same range in all of them."""

from typing import Annotated, Literal

from bounds.core import InputError
from empirical.experiments.runner.settings import SeededSettings, within
from empirical.sweeps.job import Run

ModelName = Literal["transformer", "theory-transformer", "rnn", "gru", "lstm", "gated-rnn", "ffn"]
LinkName = Literal["linear", "hermite", "squared-norm"]
Length = Annotated[int, within(2, 1024)]
Dimension = Annotated[int, within(1, 256)]
Few = Annotated[int, within(1, 32)]
Size = Annotated[int, within(1, 4096)]
Steps = Annotated[int, within(1, 10**7)]
Budget = Annotated[int, within(1, 10**9)]
Prompts = Annotated[int, within(2, 10**7)]
Threshold = Annotated[float, within(0.001, 0.999)]
LearningRate = Annotated[float, within(1e-8, 10)]
WeightDecay = Annotated[float, within(0, 10)]

_MOST_FFN_INPUTS = 4000  # its first layer grows with the square of this


class SamplesSettings(SeededSettings):
    """The task, models and training of the experiments that count the prompts to a threshold."""

    d: Dimension = 10
    link: LinkName = "linear"
    transformer_width: Size = 100
    rnn_width: Size = 64
    """Of a recurrent cell, and of the gated cell's gate."""
    ffn_width: Size = 256
    learning_rate: LearningRate = 3e-3
    weight_decay: WeightDecay = 0.01
    batch: Size = 64

    def width_of(self, model: str) -> int:
        if model.endswith("transformer"):
            return self.transformer_width
        return self.ffn_width if model == "ffn" else self.rnn_width

    def training_of(self, model: str) -> Run:
        return {
            "width": self.width_of(model),
            **self.pick("d", "link", "learning_rate", "weight_decay", "batch"),
        }

    def check_runs(self, models: tuple[str, ...], *, N: int, budget: int) -> None:
        if budget < self.batch:
            raise InputError(f"a budget must be at least one batch of {self.batch} prompts, not {budget}")
        inputs = N * self.d
        if "ffn" in models and inputs > _MOST_FFN_INPUTS:
            raise InputError(
                f"the FFN takes N·d up to {_MOST_FFN_INPUTS}, not {inputs}: lower N, or leave it out"
            )
