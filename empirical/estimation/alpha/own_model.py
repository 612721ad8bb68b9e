"""A user's own model and training loop. A model without ``m_h`` has its heads narrowed for it."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import torch
from torch import nn

from bounds.core import InputError
from empirical.estimation.alpha.arrays import Given, read_data
from empirical.estimation.alpha.result import SEVERAL_HEADS
from empirical.estimation.alpha.runs import Models
from empirical.estimation.alpha.task import Task, are_distributions, check_are_numbers, squeezed
from empirical.heads.finding import AttendsAcrossExamples
from empirical.heads.narrowing import narrowed
from empirical.heads.pod import weighted_pod
from empirical.heads.sites import Site
from empirical.inputs.classes import are_classes, check_logits
from empirical.inputs.examples import Examples
from empirical.inputs.models import evaluation_copy, new_model, precision_of, predictions_in, running, seeded
from empirical.inputs.ordered import check_tokens_are_hidden
from empirical.inputs.trainer import UsersTrainer, call_users
from empirical.sweeps.fingerprint import fingerprint
from empirical.sweeps.identity import model_identity
from empirical.sweeps.job import Job, Run

_PROBED = 8
"""Sequences on which a model's outputs and attention are looked at."""
_FEW_POWERS = 16
"""Up to this dimension, the powers of 2 are too few widths for a useful interval."""


def _width_parameter(make_model: Callable[..., nn.Module]) -> str | None:
    """The parameter that takes the head dimension, if there is one: ``m_h``, or the first required one."""
    if isinstance(make_model, nn.Module) or not callable(make_model):
        raise InputError("make_model must be a function or a class that builds a new model, not a model")
    parameters = inspect.signature(make_model).parameters
    required = [
        name
        for name, parameter in parameters.items()
        if parameter.default is parameter.empty
        and parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        and name != "m_FF"
    ]
    width = "m_h" if "m_h" in parameters else next(iter(required), None)
    if set(required) - {width}:
        raise InputError(
            f"make_model needs {', '.join(required)}, and can be given only m_h and m_FF: "
            "fix the others with functools.partial"
        )
    return width


class OwnModels(Models):
    """Trains one model at a time, on the data as they were given."""

    def __init__(
        self,
        make_model: Callable[..., nn.Module],
        trainer: UsersTrainer | None,
        data: Given,
        *,
        widest: int,
        m_FF: int,
        classes: bool | None,
        seed: int,
        independent: bool,
    ) -> None:
        self._make_model, self._trainer, self._width = make_model, trainer, _width_parameter(make_model)
        self.varies_m_FF = "m_FF" in inspect.signature(make_model).parameters
        model = new_model(self._builder(widest, m_FF), seed)
        if not any(weights.requires_grad for weights in model.parameters()):
            raise InputError("make_model must return a model with weights to train")
        examples = _in_usual_types(read_data(data, model, classes=bool(classes)), model)
        self._probe = examples[:_PROBED]
        with running():
            outputs = squeezed(predictions_in(self._probe.run(evaluation_copy(model))[0]))
        targets = squeezed(examples.targets)
        soft = outputs.shape[1:] == targets.shape[1:] and are_distributions(targets)
        as_scored = replace(examples, targets=examples.targets.double()) if soft else examples
        if classes:
            check_logits(model, as_scored)
        elif classes is None:
            classes = are_classes(model, as_scored)
            if not classes:
                check_are_numbers(targets)
        if classes:
            check_tokens_are_hidden(model, examples)
        super().__init__(Task.of(examples, classes=classes, soft=soft, seed=seed, independent=independent))
        self.task.losses(outputs, self._probe.targets)  # refuses a wrong shape before any training

        unchecked = "the feed-forward width was not checked, because make_model has no keyword m_FF"
        self.notes = [] if self.varies_m_FF else [unchecked]
        sites = self._sites_of_width(model, widest) if self._width else self._sites(model)
        self.predicts = bool(sites)
        self._own_dimension = None if self._width else min(site.key_dim for site in sites)
        if sum(site.heads * site.calls for site in sites) > 1:
            self.notes.append(SEVERAL_HEADS)

    def _builder(self, m_h: int, m_FF: int) -> Callable[[], nn.Module]:
        """``make_model`` with those of ``m_h`` and ``m_FF`` that it takes."""
        keywords = {self._width: m_h} if self._width else {}
        return partial(self._make_model, **keywords, **({"m_FF": m_FF} if self.varies_m_FF else {}))

    def _sites(self, model: nn.Module) -> Sequence[Site]:
        """From a whole POD, so that whatever would stop the prediction shows before any training."""
        return weighted_pod(model, self._probe, regression=not self.task.classes).sites

    def _sites_of_width(self, model: nn.Module, m_h: int) -> Sequence[Site]:
        """The attentions of a model that was built for ``m_h``, or none if any has another dimension."""
        try:
            sites = self._sites(model)
        except AttendsAcrossExamples:
            raise
        except InputError as error:
            self.notes.append(f"there is no predicted curve, because {error}")
            return []
        others = [site.key_dim for site in sites if site.key_dim != m_h]
        if not others:
            return sites
        found = f"{self._width} = {m_h} gives heads of dimension {others[0]}"
        if self._width != "m_h":
            raise InputError(
                f"make_model's {self._width} is not the head dimension, since {found}: "
                "fix it with functools.partial, and the heads will be narrowed for you"
            )
        self.notes.append(f"there is no predicted curve, because {found}")
        return []

    def widths_up_to_own(self, widths: list[int] | None) -> list[int] | None:
        """For a model that is narrowed: the widths, checked, or by default powers of 2 up to its own."""
        own = self._own_dimension
        if own is None:
            return widths
        if widths is None:
            between = (3, 6) if own <= _FEW_POWERS else ()
            powers = (2**power for power in range(own.bit_length() + 1))
            widths = sorted({own, *(width for width in (*powers, *between) if width < own)})
        if max(2, *widths) > own:
            raise InputError(
                f"m_h = {max(2, *widths)} is above the model's own head dimension, {own}: "
                "a head can be narrowed but not widened"
            )
        return widths

    def identity(self, m_h: int, m_FF: int) -> dict[str, str]:
        built = model_identity(self._builder(m_h, m_FF), self._probe)
        return {"model": built, "code": fingerprint([self._make_model, self._trainer])}

    def train(self, runs: list[Run], job: Job) -> list[nn.Module]:
        [run] = runs
        model = new_model(self._builder(run["m_h"], run["m_FF"]), run["seed"])
        if self._own_dimension:
            model = narrowed(model, self._probe, run["m_h"])
        self._fit(model.to(job.device), run, job, stage=0)
        return [model]

    def refit(self, model: nn.Module, run: Run, job: Job) -> None:
        self._fit(model, run, job, stage=1)

    def _fit(self, model: nn.Module, run: Run, job: Job, stage: int) -> None:
        """Every width of a seed meets the same batches. For a user's loop, ``steps`` counts its calls."""
        with seeded(run["seed"], stage):
            if self._trainer is None:
                self.task.train(model, run, job, seed=run["seed"] + stage)
                return
            try:
                for _ in range(run["steps"]):
                    call_users(self._trainer, model, self.task.seen)
            except InputError:
                if all(weights.isfinite().all() for weights in model.parameters()):
                    raise  # else the run diverged, which its errors will show


def _in_usual_types(examples: Examples, model: nn.Module) -> Examples:
    """A lone array of narrow integers, booleans or doubles is cast to what an embedding or a layer needs."""
    if len(examples.inputs) != 1:
        return examples
    [X] = examples.inputs
    is_integer = not X.is_floating_point() and X.dtype != torch.bool
    return replace(examples, inputs=(X.long() if is_integer else X.to(precision_of(model)),))
