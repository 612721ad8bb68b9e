"""Twins: new models that are trained on a teacher's labels, so that their excess risk can be measured."""

import math
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

import torch
from scipy.optimize import minimize_scalar
from torch import Tensor, nn

import bounds
from bounds import InputError
from empirical.audits.class_bound import class_bound, class_size
from empirical.estimation.curves.trial import Plan
from empirical.estimation.curves.writing import write_text
from empirical.inputs.classes import are_probabilities
from empirical.inputs.examples import IGNORED, Examples, example_means, is_scored
from empirical.inputs.losses import SQUARED, at_label, cross_entropy, scores_and_labels
from empirical.inputs.models import predictions_in, seeded
from empirical.inputs.ordered import predicts_next
from empirical.inputs.purity import affordable_batch
from empirical.sweeps.job import Job, Metrics, Run

_BLOCK = 512
_MOST_WRITTEN_TESTS = 1024
_MOST_CALIBRATED = 4096
_OTHER_WEIGHTS = 2**40
"""Added to the seed. A twin that started where its teacher did would end too near it."""
_TRAINING, _TESTING = -1, -2


def run_twins(plan: Plan, runs: list[Run], job: Job) -> list[Metrics]:
    """One teacher, and a twin for each of the runs, which differ only in ``n``."""
    teacher = Teacher(plan, runs[0]["teacher_n"], runs[0]["seed"])
    found: list[Metrics] = []
    for run in runs:
        job.progress((1 + len(found)) / (1 + len(runs)))
        found.append(teacher.measure_twin(run["n"]))
    return found


class Teacher:
    """A model that is trained on n real examples, and then stands for the truth."""

    def __init__(self, plan: Plan, n: int, seed: int) -> None:
        self.plan, self.seed = plan, seed
        pool = plan.pool.shuffled(seed)
        self.sample = pool[:n]
        self.model = plan.trained_on(self.sample, seed)
        self.test_loss = plan.test_error(self.model)
        self._inputs = pool if plan.unlabelled is None else joined([pool, plan.unlabelled.shuffled(seed)])
        self._writes = writes_its_inputs(plan)
        self._block = affordable_batch(self.model, pool, _BLOCK)
        self._blocks: dict[int, list[Examples]] = {_TRAINING: [], _TESTING: []}

    def measure_twin(self, n: int) -> Metrics:
        sample = self._labelled(self._inputs, n, _TRAINING)
        twin = self.plan.trained_on(sample, self.seed + _OTHER_WEIGHTS)
        parts = [self._distances(twin, batch) for batch in self.test.batches(self._block)]
        distances = {name: float(torch.cat([part[name] for part in parts]).mean()) for name in parts[0]}
        if not all(map(math.isfinite, distances.values())):
            raise InputError("a twin's loss is not finite: check the trainer")
        return {
            "teacher_loss": self.test_loss,
            **distances,
            "train_excess": self.plan.error_of(twin, sample) - self.plan.error_of(self.model, sample),
            "excess_log10_bound": None if self._class_bound is None else self._class_bound(n=n).log10,
        }

    @cached_property
    def test(self) -> Examples:
        """Fresh inputs, from the law of the twins' training inputs."""
        test = self.plan.test
        return self._labelled(test, _MOST_WRITTEN_TESTS if self._writes else len(test), _TESTING)

    def _labelled(self, rows: Examples, count: int, stream: int) -> Examples:
        """Drawn in seeded blocks, so that a smaller sample is the start of a larger one."""
        blocks = self._blocks[stream]
        while len(blocks) * self._block < count:
            block = rows[(len(blocks) * self._block + torch.arange(self._block)) % len(rows)]
            with seeded(self.seed, stream, len(blocks)):
                blocks.append(
                    write_text(self.model, block, self._draw) if self._writes else self._label(block)
                )
        return joined(blocks)[:count]

    def _label(self, rows: Examples) -> Examples:
        """The rows with the teacher's labels, in the form of the user's and padded where those are."""
        outputs, targets = predictions_in(rows.run(self.model)[0]).cpu(), rows.targets.cpu()
        if self.plan.regression:
            signs = 2 * torch.randint(2, (len(rows), *[1] * (targets.ndim - 1))) - 1
            noise = signs * self._residuals[torch.randint(len(self._residuals), (len(rows),))]
            labels = outputs.reshape(targets.shape) + noise
            labels = labels.to(targets.dtype if targets.is_floating_point() else outputs.dtype)
        else:
            scores, given = scores_and_labels(outputs, targets)
            labels = self._draw(scores)
            labels = nn.functional.one_hot(labels, scores.shape[-1]) if given.ndim == scores.ndim else labels
            labels = labels.to(targets.dtype)
        if not is_scored(targets).all():
            labels = labels.masked_fill(~is_scored(targets), IGNORED)
        return replace(rows, targets=labels.to(rows.targets.device))

    def _draw(self, scores: Tensor) -> Tensor:
        p = (self._sharpness * scores.double()).softmax(-1)
        return torch.multinomial(p.flatten(0, -2), 1).reshape(p.shape[:-1])

    @cached_property
    def _residuals(self) -> Tensor:
        """Rows of noise. They are from the test set, since a teacher may interpolate its own examples."""
        test, shape = self.plan.test, self.sample.targets.shape[1:]
        outputs = [predictions_in(batch.run(self.model)[0]).cpu() for batch in test.batches(self._block)]
        residuals = test.targets.cpu().double() - torch.cat(outputs).reshape(test.targets.shape)
        known = residuals[is_scored(test.targets).cpu()]
        if len(known) < residuals.numel() or residuals.shape[1:] != shape:  # no whole rows to resample
            with seeded(self.seed):
                residuals = known[torch.randint(len(known), (len(test), *shape))]
        tested = float(known.square().mean())
        trained = SQUARED.mean(self.model, self.sample, self._block, allow_nan=False)
        # For least squares σ² is the geometric mean of the two. Copying the nearest label has 2σ² in tests.
        variance = max(math.sqrt(trained * tested), tested / 2)
        sigma = math.sqrt(variance) if self.plan.sigma is None else self.plan.sigma
        return residuals * sigma / math.sqrt(tested) if tested else residuals

    @cached_property
    def _sharpness(self) -> float:
        """The factor on the logits. An error rate leaves it open, so there it is fitted to the test set."""
        if self.plan.loss.name != "zero-one":
            return 1
        test = self.plan.test.some(affordable_batch(self.model, self.plan.test, _MOST_CALIBRATED))
        outputs, targets = test.run(self.model)
        logits = predictions_in(outputs).double()

        def loss(log_factor: float) -> float:
            return float(example_means(cross_entropy(math.exp(log_factor) * logits, targets), targets).mean())

        return math.exp(minimize_scalar(loss, bounds=(-6, 6), method="bounded").x)

    def _distances(self, twin: nn.Module, batch: Examples) -> dict[str, Tensor]:
        """For each example, the twin's loss less the teacher's, in the mean over the teacher's labels."""
        (truth, targets), (outputs, _) = batch.run(self.model), batch.run(twin)
        cap, found = self.plan.loss.b, dict[str, Any]()
        if self.plan.regression:
            truth, outputs = (
                predictions_in(each).double().reshape(targets.shape) for each in (truth, outputs)
            )
            noise, error = targets - truth, outputs - truth
            # Over both signs of the noise, this is error² unless the cap cuts in.
            plus, minus, own = (
                part.square().clamp(max=cap) for part in (noise + error, noise - error, noise)
            )
            found["excess_risk"] = (plus + minus) / 2 - own
        else:
            log_p = (self._sharpness * scores_and_labels(truth, targets)[0]).log_softmax(-1)
            log_q, p = scores_and_labels(outputs, targets)[0].log_softmax(-1), log_p.exp()
            if self.plan.loss.name == "zero-one":
                found["excess_risk"] = p.amax(-1) - at_label(p, log_q.argmax(-1))
                found["disagreement"] = (log_q.argmax(-1) != p.argmax(-1)).double()
            else:
                found["excess_risk"] = at_label(log_p.clamp(min=-cap) - log_q.clamp(min=-cap), p)
        return {name: example_means(values, targets).cpu() for name, values in found.items()}

    @cached_property
    def _class_bound(self) -> bounds.Bound | None:
        """On the excess risk of the best fit among networks with the teacher's norms, as a Bound in n."""
        plan = self.plan
        with suppress(InputError):  # the audit cannot read every model
            if "class" in plan.guarantees and plan.loss.name == "zero-one":
                # A bound on the error rate is one on its excess too.
                return class_bound(self.model, self.sample, loss="zero-one", delta=plan.delta)
            if "class" in plan.guarantees:
                entropy, B_f, outputs = class_size(self.model, self.sample)
                if not plan.regression:
                    sizes: dict[str, Any] = {"classes": max(2, outputs), "B_f": B_f}
                    return bounds.excess_risk(entropy, loss="cross-entropy", train_excess=0, **sizes)
                if self.sample.targets[0].numel() == 1:
                    # Symmetric noise of at most this size is sub-Gaussian with this σ.
                    sigma = float(self._residuals.abs().max())
                    return bounds.excess_risk(entropy, sigma=sigma, D=2 * B_f, train_excess=0)
        return None


def writes_its_inputs(plan: Plan) -> bool:
    return not plan.regression and plan.unlabelled is None and predicts_next(plan.pool)


def why_no_twins(plan: Plan) -> str | None:
    targets = plan.pool.targets
    if plan.loss.users_function:
        return "twins need a named loss, to know which labels to draw"
    if not plan.regression and are_probabilities(targets) and ((targets > 0) & (targets < 1)).any():
        return "twins need class labels, and these targets are probabilities"
    return None


def joined(parts: list[Examples]) -> Examples:
    inputs = tuple(map(torch.cat, zip(*(part.inputs for part in parts), strict=True)))
    named = {name: torch.cat([part.named_inputs[name] for part in parts]) for name in parts[0].named_inputs}
    return Examples(inputs, named, torch.cat([part.targets for part in parts]))
