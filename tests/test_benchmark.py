import os
from functools import partial

import pytest

from benchmarks.peers import Generate
from benchmarks.rouge import measure_rouge
from benchmarks.timing import time_in_rounds
from condsum_lib import CondsumError
from condsum_lib.config import Decoding


def test_the_decoding_peer_follows_our_settings(tiny_models):
    peer = Generate(tiny_models["t5"], "fp32", Decoding(min_new_tokens=5, max_new_tokens=5, num_beams=2))

    _, written = peer([[7, 8, 1], [9, 1]])

    assert list(map(len, written)) == [5, 5]


def test_the_benchmark_reports_both_speeds_and_their_ratio():
    result = measure_rouge(["The owls were nesting in barns.", "Foxes dig."], pairs=3)
    assert result["ratio"] == result["ours"] / result["peer"]
    assert result["unit"] == "pairs/s"


def test_the_benchmark_refuses_an_unfair_comparison(monkeypatch):
    with pytest.raises(CondsumError, match="needs some text"):
        measure_rouge([" "], pairs=1)
    monkeypatch.setattr("benchmarks.rouge.rouge", lambda *_: [0.123] * 3)
    with pytest.raises(CondsumError, match="scores differ"):
        measure_rouge(["Foxes dig."], pairs=1)


@pytest.mark.slow
def test_a_process_that_dies_is_named():
    with pytest.raises(CondsumError, match="times 'peer' was killed"):
        time_in_rounds({"peer": partial(os._exit, 1)}, [], [])
