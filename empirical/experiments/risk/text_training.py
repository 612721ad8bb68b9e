"""The runs of `text-curve`: character models on real text, and the twins of one of them."""

from functools import partial

import torch
from torch import nn

from empirical.certificates import certify_held_out
from empirical.estimation.curves.trial import Plan
from empirical.estimation.curves.twins import Teacher
from empirical.estimation.fisher.api import MOST_PARAMETERS, predict_risk
from empirical.inputs.examples import Examples
from empirical.inputs.losses import checked_loss
from empirical.sweeps.job import Job, Metrics, Run
from empirical.training.characters import CharacterModel, train_on_text
from empirical.training.texts import VOCABULARY, character_windows, standard_text


def measure(runs: list[Run], job: Job) -> list[Metrics]:
    """Runs that differ only in n, and so share a teacher."""
    first = runs[0]
    found: list[Metrics] = []
    plan = _plan(first, job.device)
    teacher = Teacher(plan, first["teacher_n"], first["seed"])
    parameters = sum(weights.numel() for weights in teacher.model.parameters())
    fisher = predict_risk(teacher.model, teacher.sample.inputs[0]) if parameters <= MOST_PARAMETERS else None
    for run in runs:
        job.progress((1 + 2 * len(found)) / (1 + 2 * len(runs)))
        n, seed = run["n"], run["seed"]
        model = teacher.model if n == run["teacher_n"] else plan.trained_on(plan.pool.some(n, seed), seed)
        held = certify_held_out(model, plan.test, "cross-entropy", run["delta"], ordered=True, progress=False)
        metrics = {"test_loss": held.held_out_loss, "guarantee": held.bound, "trivial": held.trivial}
        metrics["train_loss"] = plan.error_of(model, plan.pool.some(n, seed))
        if fisher is not None:
            metrics |= {"fisher": fisher(n=n).value, "fisher_doubtful": fisher.doubtful(n=n)}
        found.append(metrics | {"parameters": parameters} | teacher.measure_twin(n))
    return found


def _plan(run: Run, device: str) -> Plan:
    """The end of the text is held out, in its order. Each seed draws its windows from the rest."""
    ids = torch.from_numpy(character_windows(standard_text(run["text"]), run["N"] + 1))
    windows, held_out = Examples((ids[:, :-1],), {}, ids[:, 1:]), -(-run["held_out"] // run["N"])
    make_model = partial(_model, run, device)
    pool, test = windows[:-held_out], windows[-held_out:]
    loss = checked_loss(make_model(), test, "cross-entropy", None)
    train = partial(train_on_text, steps=run["steps"], batch=32, rate=1e-2, warm_up=20)
    return Plan(make_model, pool, test, ("class",), loss=loss, train=train)


def _model(run: Run, device: str) -> nn.Module:
    return CharacterModel(VOCABULARY, run["N"], run["width"], run["H"], run["L"]).to(device)
