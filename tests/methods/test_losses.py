"""Each loss term against a slow, obvious version."""

from itertools import permutations

import pytest
import torch
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

from benchmarks.peers import PaddedModabs, padded_divergence
from condsum_lib import losses
from condsum_lib.training.steps import Learner


def slow_divergence(slots):
    def mean_kl(p, q):
        return torch.stack([(a.exp() * (a - b)).sum() for a, b in zip(p, q, strict=False)]).mean()

    return [mean_kl(p, q) for p, q in permutations(slots, 2)]


def test_divergence_and_its_gradient_equal_a_loop_over_pairs_and_positions():
    torch.manual_seed(0)
    logits, lengths = torch.randn(12, 30, requires_grad=True), [4, 1, 7]
    log_probs = logits.log_softmax(-1)
    slots = [*log_probs.split(lengths), log_probs[:0]]
    is_real = pad_sequence([torch.ones(len(slot), dtype=torch.bool) for slot in slots], batch_first=True)
    expected = torch.stack(slow_divergence(slots[:-1]))

    for actual in (
        losses.pairwise_divergence(log_probs, lengths),
        padded_divergence(pad_sequence(slots, batch_first=True)[None], is_real[None]),
    ):
        torch.testing.assert_close(actual, expected)
        gradients = [
            torch.autograd.grad(value.sum(), logits, retain_graph=True) for value in (actual, expected)
        ]
        torch.testing.assert_close(*gradients)


def test_one_summary_has_no_pair():
    assert losses.pairwise_divergence(torch.zeros(3, 5).log_softmax(-1), [3]).numel() == 0


@pytest.mark.parametrize(("limit", "function"), [("tanh", torch.tanh), ("sigmoid", torch.sigmoid)])
def test_the_modabs_loss_equals_its_formula_on_the_stock_forward(training, tiny_model, limit, function):
    weights = {"summary_weight": 0.7, "divergence_weight": 0.3, "count_weight": 0.2}
    setup = training("modabs", model=tiny_model, divergence_limit=limit, divergence_scale=2, **weights)
    model, (_, _, samples) = setup.objective.model.eval(), setup.examples(5)
    stock, opening = model.backbone.model, model.backbone.opening
    tokens, pairs, counts = [], [], []
    for source, slots in samples:
        target = torch.tensor([[*opening, *(token for slot in slots for token in slot)]], device=stock.device)
        output = stock(
            torch.tensor([source.tokens], device=stock.device), labels=target, output_hidden_states=True
        )
        log_probs = output.logits[0].log_softmax(-1)
        tokens += F.nll_loss(log_probs, target[0], reduction="none")
        pairs += slow_divergence(log_probs[len(opening) :].split([len(slot) for slot in slots]))
        count_logits = model.count_logits(output.decoder_hidden_states[-1][:, 0], [source])
        counts.append(-count_logits.log_softmax(-1)[0, len(slots) - 1])
    summary, divergence, count = (torch.stack(values) for values in (tokens, pairs, counts))
    expected = 0.7 * summary.mean() - 0.3 * function(divergence / 2).mean() + 0.2 * count.mean()

    measured = Learner(setup.objective, setup.params).validate(samples)

    assert measured["loss"] == pytest.approx(expected.item(), abs=1e-4)
    assert measured["raw_divergence"] == pytest.approx(divergence.mean().item(), abs=1e-4)


def test_the_benchmarks_padded_peer_computes_our_loss_where_slots_need_no_padding(training):
    setup = training("modabs", max_summary_tokens=2, dropout=0)
    task, _, samples = setup.examples(3)

    ours, peer = (o.eval()(samples) for o in (setup.objective, PaddedModabs(setup.params, task)))

    torch.testing.assert_close(peer, {term: ours[term] for term in peer}, atol=1e-3, rtol=1e-4)
