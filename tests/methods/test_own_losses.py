"""Three losses from the literature, each as a user would write it, and a user's objective."""

from itertools import cycle

import pytest
import torch
from torch.nn import functional as F

from condsum_lib import CondsumError
from condsum_lib.config import MtftParameters
from condsum_lib.models import MtftObjective
from condsum_lib.runs.names import system_names
from condsum_lib.support.plugins import with_arguments
from condsum_lib.training.steps import Learner

LOSSES = """
import torch
from torch.nn.functional import kl_div, one_hot

from condsum_lib.losses import LossTerm
from condsum_lib.models import ModabsObjective, MtftObjective


class Smoothing(LossTerm):
    per_token = True

    def __init__(self, epsilon=0.1):
        self.epsilon = epsilon

    def __call__(self, slots):
        log_probs = slots.logits[slots.mask].log_softmax(-1)
        of_labels = log_probs.gather(1, slots.labels[slots.mask][:, None])[:, 0]
        return self.epsilon * (of_labels - log_probs.mean(-1)).sum()


class Unlikelihood(LossTerm):
    per_token = True

    def __call__(self, slots):
        probs = slots.logits.softmax(-1)
        is_label = one_hot(slots.labels, probs.shape[-1]).bool()
        is_repeat = (is_label.cumsum(1) > 0) & ~is_label & slots.mask[..., None]
        return -(1 - probs[is_repeat]).clamp(min=1e-5).log().sum()


class RDrop(LossTerm):
    per_token = True

    def __call__(self, slots):
        p, q = (each.logits[slots.mask].log_softmax(-1) for each in (slots, slots.again()))
        return sum(kl_div(a, b, log_target=True, reduction="sum") for a, b in [(p, q), (q, p)]) / 2


class Slip(LossTerm):
    def __call__(self, slots):
        return torch.nn.functional.cross_entropy(slots.logits, slots.labels)


class Scaled(MtftObjective):
    def __init__(self, params, factor):
        super().__init__(params)
        self.weights["summary"] = factor


class ScaledAspects(ModabsObjective):
    def __init__(self, params, task, factor):
        super().__init__(params, task)
        self.weights = {term: factor * weight for term, weight in self.weights.items()}


class Uncounted(MtftObjective):
    def forward(self, examples):
        return super().forward(examples) | {"extra": torch.zeros(())}


class Broken(MtftObjective):
    def forward(self, examples):
        return self.teacher(examples)
"""
ONE_STEP = {"epochs": 1, "steps_per_epoch": 1, "dropout": 0, "validation_examples": 1}


@pytest.fixture
def file(tmp_path):
    (tmp_path / "losses.py").write_text(LOSSES)
    return tmp_path / "losses.py"


@pytest.fixture(params=["t5", "llama"])
def model(request, tiny_models, tiny_llama):
    return {**tiny_models, "llama": tiny_llama}[request.param]


@pytest.mark.parametrize("kind", ["mtft", "modabs"])
def test_their_gradients_do_not_depend_on_micro_batches(training, file, model, kind):
    terms = {f"{file}:{name}": 1 for name in ("Smoothing", "Unlikelihood", "RDrop")}
    setup = training(kind, model=model, extra_terms=terms, dropout=0)
    # Dropout's draws follow the micro-batches. This sets every second pass apart without any.
    factors, output_layer = cycle([1, 2]), setup.objective.backbones()[0].model.get_output_embeddings()
    output_layer.register_forward_hook(lambda layer, inputs, logits: logits * next(factors))

    def gradient(term, accumulation):
        setup.objective.weights = {term: 1}
        learner = Learner(setup.objective, setup.params.model_copy(update={"accumulation": accumulation}))
        learner.gradients(setup.examples(4)[2])
        return torch.cat([w.grad.flatten() for w in setup.objective.parameters() if w.grad is not None])

    for term in setup.objective.plugins:
        whole = gradient(term, 1)
        assert whole.norm() > 0
        assert (gradient(term, 4) - whole).norm() < 1e-4 * whole.norm()


def test_smoothing_equals_torchs_and_unlikelihood_its_formula(training, file, model):
    terms = [{"class": f"{file}:Smoothing", "epsilon": 0.2}, {"class": f"{file}:Unlikelihood", "weight": 0}]
    setup = training(model=model, extra_terms=terms)
    examples = setup.examples(4)[2]

    measured = Learner(setup.objective, setup.params).validate(examples)

    _, logits, labels = setup.objective.teacher_forced(examples)
    assert measured["loss"] == pytest.approx(F.cross_entropy(logits, labels, label_smoothing=0.2).item())
    repeats = [set(e.target[:place]) - {label} for e in examples for place, label in enumerate(e.target)]
    by_token = [
        -(1 - row[list(seen)]).log().sum() for row, seen in zip(logits.softmax(-1), repeats, strict=True)
    ]
    assert measured["Unlikelihood"] == pytest.approx(torch.stack(by_token).mean().item(), rel=1e-4)


def test_r_drop_makes_one_more_pass_with_other_dropout(training, file, model):
    setup, passes = training(model=model, extra_terms=f"{file}:RDrop", dropout=0.3), []
    setup.objective.backbone.model.get_output_embeddings().register_forward_hook(lambda *_: passes.append(1))
    learner, examples = Learner(setup.objective, setup.params), setup.examples(4)[2]

    assert learner.gradients(examples)["RDrop"] > 1e-5
    assert len(passes) == 2
    assert learner.validate(examples)["RDrop"] == 0


@pytest.mark.parametrize(("kind", "name"), [("mtft", "Scaled"), ("modabs", "ScaledAspects")])
def test_an_objective_is_chosen_by_a_key_and_named_with_its_arguments(training, file, kind, name):
    stock = training(kind, **ONE_STEP).fit()
    own = training(kind, objective={"class": f"{file}:{name}", "factor": 3}, **ONE_STEP).fit()

    assert own.history("step")[0]["loss"] == pytest.approx(3 * stock.history("step")[0]["loss"])
    assert system_names([stock.manifest, own.manifest]) == [kind, f"{kind} objective={name} factor=3"]


def test_a_terms_weight_is_a_parameter_of_its_own_in_tables():
    plain, with_epsilon = (
        {"class": "terms.py:Smoothing", "weight": 2} | more for more in ({}, {"epsilon": 0.2})
    )

    flat = [
        with_arguments(MtftParameters(extra_terms=term).result_parameters()) for term in (plain, with_epsilon)
    ]

    assert [(each["weight"], each.get("epsilon")) for each in flat] == [(2, None), (2, 0.2)]


def test_an_instance_of_an_objective_stays_untrained_and_must_match_the_parameters(training):
    class Halved(MtftObjective):
        def total(self, means):
            return super().total(means) / 2

    instance = Halved(training(**ONE_STEP).params)

    step = training(objective=instance, **ONE_STEP).fit().history("step")[0]

    assert step["loss"] == pytest.approx(step["summary"] / 2)
    assert instance.is_fresh
    with pytest.raises(CondsumError, match="The objective's seed is 0"):
        training(objective=instance, seed=1, **ONE_STEP).fit()


@pytest.mark.parametrize(
    ("parameter", "name", "message"),
    [
        ("extra_terms", "Slip", r"(?s)The loss term Slip failed.*of losses.py\)\n    return torch.nn"),
        ("objective", "Broken", r"Broken failed. AttributeError.*of losses.py\)\n    return self.teacher"),
        ("objective", "Uncounted", "must both give the term 'extra'"),
        ("objective", "Scaled", "Scaled cannot be built.*'factor'"),
    ],
)
def test_a_slip_is_shown_by_the_users_line(training, file, parameter, name, message):
    with pytest.raises(CondsumError, match=message):
        training(**{parameter: f"{file}:{name}"}).fit()
