"""A user's own loss term, and learned weights."""

import pytest
import torch

from condsum_lib import CondsumError
from condsum_lib.training.steps import Learner

TERMS = """
import torch
from condsum_lib.losses import LossTerm

class Likelihood(LossTerm):
    def __call__(self, slots):
        assert slots.states.shape == (*slots.mask.shape, 64) and not slots.states[~slots.mask].any()
        return torch.nn.functional.cross_entropy(slots.logits[slots.mask], slots.labels[slots.mask])

class Unreduced(LossTerm):
    def __call__(self, slots):
        return slots.mask.sum(1)
"""


@pytest.fixture
def terms(tmp_path):
    (tmp_path / "terms.py").write_text(TERMS)
    return tmp_path / "terms.py"


@pytest.mark.parametrize("layout", ["slots", "split"])
def test_an_own_term_sees_what_the_summary_term_sees_and_can_replace_it(training, terms, layout):
    def gradient(**weights):
        setup = training("modabs", layout=layout, dropout=0, **weights)
        Learner(setup.objective, setup.params).gradients(setup.examples(1)[2])
        return [weight.grad for weight in setup.objective.model.parameters()]

    own = gradient(summary_weight=0, extra_terms={f"{terms}:Likelihood": 0.7})

    torch.testing.assert_close(own, gradient(summary_weight=0.7), atol=1e-5, rtol=1e-4)


@pytest.mark.slow
def test_an_own_term_is_logged_and_editing_it_makes_a_new_run(training, terms):
    settings = {"extra_terms": {f"{terms}:Likelihood": 2}, "divergence_weight": 0, "count_weight": 0}
    run = training("modabs", **settings).fit()
    terms.write_text(TERMS.replace("return torch", "return 3 * torch"))

    for line in (run.history("step")[-1], run.history("validation")[-1]):
        assert line["loss"] == pytest.approx(line["summary"] + 2 * line["Likelihood"])
    assert training("modabs", **settings).fit().path != run.path


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("Unreduced", "must return a scalar tensor"),
        ("Likelyhood", "Did you mean"),
        ("loss", "a capital letter"),
    ],
)
def test_a_faulty_term_is_named(training, terms, name, cause):
    with pytest.raises(CondsumError, match=cause):
        training("modabs", extra_terms={f"{terms}:{name}": 1}).fit()


def test_learned_weights_follow_their_formula_however_the_batch_is_cut(training):
    setup = training("modabs", learn_weights=True, batch_size=8, accumulation=3, dropout=0)
    scales = setup.objective.log_scales
    scales.data += scales.new_tensor([0.5, -1, 0.2])

    means = Learner(setup.objective, setup.params).gradients(setup.examples(8)[2])

    losses = torch.stack([means["summary"], 1 - means["divergence"], means["count"]])
    weights = scales.new_tensor([1, 0.1, 0.5])
    torch.testing.assert_close(scales.grad, weights * (1 - (-scales.detach()).exp() * losses))
    assert means["count_weight"].item() == pytest.approx(0.5 * torch.e**-0.2)


def test_a_high_loss_loses_weight_as_training_goes_on(training):
    first, *_, last = training("modabs", learn_weights=True).fit().history("step")

    assert last["summary_weight"] < first["summary_weight"] == 1
