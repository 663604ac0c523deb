from functools import partial

import numpy as np
import pytest
import torch
import transformers as hf

from selfrag.models.cross_encoder import CrossEncoder
from selfrag.models.loading import load_tokenizer
from selfrag.models.openvino import runtime
from selfrag.models.openvino.cross_encoder import QuantisedCrossEncoder, is_convertible
from selfrag.models.pair_models import Entailment

SIZES = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
BOTH_HALVES = {"decoder_layers": 2, "decoder_attention_heads": 2, "encoder_ffn_dim": 32, "decoder_ffn_dim": 32}
RELATIVE = {"relative_attention": True, "position_buckets": 16, "pos_att_type": ["p2c", "c2p"], "share_att_key": True}


@pytest.mark.parametrize("kind", ["Bert", "Roberta", "XLMRoberta", "Electra", "DebertaV2", "Bart"])
def test_a_trace_holds_for_every_length_and_batch(kind, miniature, tmp_path, monkeypatch):
    monkeypatch.setattr(runtime, "quantised", runtime.import_openvino().opset15.constant)
    tokenizer = load_tokenizer(miniature("nli"))
    options = {"vocab_size": len(tokenizer), "num_labels": 3, "pad_token_id": 0, "initializer_range": 0.2, **SIZES}
    torch.manual_seed(0)
    own = {"DebertaV2": RELATIVE, "Bart": {**BOTH_HALVES, "eos_token_id": tokenizer.sep_token_id, "init_std": 0.2}}
    config = getattr(hf, f"{kind}Config")(**options, **own.get(kind, {}))
    hf.AutoModelForSequenceClassification.from_config(config).save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    assert is_convertible(str(tmp_path))
    load = partial(CrossEncoder.load, str(tmp_path), "cpu", 128)
    ours, exact = QuantisedCrossEncoder(("unrounded", kind), load), load()
    for pairs in ([("a", "b")], [("cholera spreads " * n, "in water") for n in (1, 3, 8, 20, 90)]):
        np.testing.assert_allclose(ours.logits(pairs), exact.logits(pairs), atol=1e-3)


def test_a_traced_nli_model_keeps_its_classes(miniature):
    pairs = [("Owls hunt at night.", "Owls hunt.")]
    exact, rounded = (Entailment(miniature("nli"), "cpu", precision=each) for each in ("float32", "int8"))
    for name in ("entailment", "contradiction"):
        assert 0 < abs(rounded.probabilities(pairs, of=name)[0] - exact.probabilities(pairs, of=name)[0]) < 1e-4
