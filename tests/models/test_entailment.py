import pytest

from selfrag.models import pair_models
from selfrag.models.pair_models import Entailment

PAIRS = [("Aspirin thins the blood.", "Aspirin is a blood thinner."), ("The shop shuts at five.", "It never shuts.")]


@pytest.mark.parametrize(("quick", "units"), [(False, True), (True, False), (True, True)])
def test_only_a_quick_model_on_bfloat16_units_rounds_its_probabilities(tiny, monkeypatch, quick, units):
    exact = Entailment(tiny["nli"], "cpu").probabilities(PAIRS)
    monkeypatch.setattr(pair_models, "has_bfloat16", lambda _: units)
    found = Entailment(tiny["nli"], "cpu", quick=quick).probabilities(PAIRS)
    assert found == pytest.approx(exact, abs=0.05)
    assert (found != exact) == (quick and units)
