import condsum_lib as cs
from condsum_lib.models.mtft import ConditionalSummarizer


def test_a_model_that_trained_on_one_question_asks_it_unless_given_another(
    tiny_models, tmp_path, monkeypatch
):
    rows = [{"documents": f"Order {n} left the depot today.", "references": f"{n} sent."} for n in range(30)]
    cs.build(out_dir=tmp_path, own={"orders": {"rows": rows, "question": "What was sent?"}})
    run = cs.train("mtft", out_dir=tmp_path, model=tiny_models["t5"], epochs=1, steps_per_epoch=1)
    monkeypatch.setattr(ConditionalSummarizer, "summarize", lambda _, records, *__: [records[0]["condition"]])
    model = cs.load(run)

    assert model.summarize("Order 7 left.") == "What was sent?"
    assert model.summarize("Order 7 left.", task="orders") == "What was sent?"
    assert model.summarize("Order 7 left.", question="When?") == "When?"
