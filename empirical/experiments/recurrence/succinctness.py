"""The computed sizes of a Transformer and of the minimal automaton for NODUP, on their bounds."""

import math
from collections.abc import Iterator
from typing import Annotated, Any

from pandas import DataFrame

from bounds import separation
from bounds.separation._nodup import MAX_LISTED_BITS
from empirical.experiments.recurrence.succinctness_figures import draw_sizes
from empirical.experiments.runner.definition import Experiment, Plot, Summary
from empirical.experiments.runner.findings import finding
from empirical.experiments.runner.settings import BaseSettings, Several, within
from empirical.sweeps.job import Metrics, Run


class Settings(BaseSettings):
    block_bits: Several[Annotated[int, within(1, 500)]] = tuple(range(1, 13))
    minimise_up_to: Annotated[int, within(0, 500)] = 4
    """The longest block whose automaton is minimised. At 5 it would have over four billion states."""
    fool_up_to: Annotated[int, within(0, 3)] = 3
    """The longest block whose fooling set is run through the weights. At 4 that is four billion words."""

    def model_post_init(self, context: Any) -> None:
        if self.minimise_up_to > MAX_LISTED_BITS:
            separation.nodup_automaton(block_bits=self.minimise_up_to)  # refuses at once, and gives the bound


def runs(settings: Settings) -> Iterator[Run]:
    for k in sorted(set(settings.block_bits)):
        yield {
            "block_bits": k,
            "minimise": k <= settings.minimise_up_to,
            "fool": k <= settings.fool_up_to,
            "seed": 0,
        }


def compute(run: Run) -> Metrics:
    k = run["block_bits"]
    model = separation.nodup_transformer(block_bits=k)
    metrics: Metrics = {"width": model.width, "weights": model.nonzero_weights}
    if run["minimise"]:
        states = separation.nodup_automaton(block_bits=k).states
        metrics |= {"states": states, "state_bits": math.ceil(math.log2(states))}
    if run["fool"]:
        metrics["fooling_pairs"] = _fooling_pairs(model, separation.nodup_fooling_set(block_bits=k))
    return metrics


def _fooling_pairs(model: separation.HardAttentionTransformer, pairs: list[tuple[str, str]]) -> int:
    """The pairs that the weights accept, and tell apart from every other. Each needs a state of its own."""
    words = [prefix + suffix for prefix, _ in pairs for _, suffix in pairs]
    accepted = model.accepts_each(words).reshape(len(pairs), len(pairs))
    return int((accepted.diagonal() & ((accepted & accepted.T).sum(axis=1) == 1)).sum())


def summarise(table: DataFrame, settings: Settings) -> Summary:
    compared = {
        "states": ("states of the minimal automaton (predicted: at least)", separation.nodup_states),
        "fooling_pairs": ("fooling pairs that the weights tell apart", separation.nodup_states),
    }
    findings = [
        finding(f"k = {k}: {words}", int(bound(block_bits=k).value), int(size))
        for column, (words, bound) in compared.items()
        if column in table
        for k, size in table.set_index("block_bits")[column].dropna().sort_index().items()
    ]
    largest = table.loc[table["block_bits"].idxmax()]
    findings.append(
        finding(
            f"k = {largest['block_bits']}: non-zero weights of the Transformer",
            int(separation.nodup_weights(block_bits=largest["block_bits"]).value),
            int(largest["weights"]),
        )
    )
    return {"findings": findings}


EXPERIMENT = Experiment(
    name="succinctness",
    question="How much larger than a hard-attention Transformer must an automaton or an RNN be?",
    version=1,
    settings=Settings,
    presets={
        "tiny": {"block_bits": (1, 2, 3), "minimise_up_to": 2, "fool_up_to": 1},
        "demo": {"minimise_up_to": 3, "fool_up_to": 2},
        "paper": {"block_bits": tuple(range(1, 21))},
    },
    runs=runs,
    train=lambda batch, job: [compute(run) for run in batch],
    summarise=summarise,
    plots=[
        Plot(
            "succinctness",
            "Sizes for the language of words in which no block of k bits occurs twice. Points are counted "
            "from built weights and minimised automata; nothing is trained. The automaton is far larger than "
            "the Transformer from k = 3, but the bound on an RNN's state passes the weight count only at k = "
            "9. The RNN is charged for its state, and the Transformer is not charged for its cache.",
            draw_sizes,
        )
    ],
    cost=lambda run: 100 if run["block_bits"] in (3, 4) else 1,
)
