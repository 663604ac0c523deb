import platform

import pytest
import torch
import transformers as hf

from selfrag.inference.local import LocalEngine
from selfrag.inference.plain import reply
from selfrag.models.backbone import Backbone
from selfrag.models.cross_encoder import CrossEncoder
from selfrag.models.loading import load_tokenizer
from selfrag.patches import switch
from selfrag.settings.schema import EngineSettings


@pytest.fixture(autouse=True)
def switched_back_on():
    yield
    switch.set_enabled(True)


@pytest.mark.parametrize("kind", ["Bert", "Roberta", "XLMRoberta", "Electra", "DebertaV2"])
def test_a_trimmed_cross_encoder_gives_the_whole_ones_logits(kind, tiny, tmp_path):
    sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 32}
    distances = {
        "relative_attention": True,
        "position_buckets": 16,
        "share_att_key": True,
        "pos_att_type": ["p2c", "c2p"],
    }
    config = getattr(hf, f"{kind}Config")(
        vocab_size=30522, initializer_range=0.5, type_vocab_size=0 if kind == "DebertaV2" else 2, **sizes, **distances
    )
    whole = getattr(hf, f"{kind}ForSequenceClassification")(config).eval()
    whole.save_pretrained(tmp_path)
    load_tokenizer(tiny["nli"]).save_pretrained(tmp_path)
    trimmed = CrossEncoder.load(str(tmp_path), "cpu", 128)
    for pairs in ([("a", "b c"), ("d e f", "g")], [("owls hunt " * 20, "mice"), ("no", "yes")]):
        expected = CrossEncoder(whole, trimmed.format).logits(pairs)
        torch.testing.assert_close(trimmed.logits(pairs), expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("name", ["cross-encoder/ms-marco-MiniLM-L6-v2", "cross-encoder/nli-deberta-v3-small"])
def test_with_patches_off_a_cross_encoder_has_no_hook_and_the_same_logits(name):
    logits, hooks = {}, {}
    for enabled in (True, False):
        switch.set_enabled(enabled)
        encoder = CrossEncoder.load(name, "cpu", 128)
        logits[enabled] = encoder.logits([("Owls hunt mice at night.", "Owls hunt."), ("Forms are due.", "No")])
        hooks[enabled] = sum(len(module._forward_pre_hooks) for module in encoder.model.modules())
    assert hooks == {True: 1 + 6 * ("deberta" in name), False: 0}
    torch.testing.assert_close(logits[True], logits[False], atol=1e-4, rtol=0)


@pytest.mark.skipif(platform.machine().lower() not in ("x86_64", "amd64"), reason="only x86 has the packed kernel")
@pytest.mark.parametrize("family", ["t5", "llama"])
def test_with_patches_off_decoding_calls_no_private_operator_and_gives_the_same_answers(family, tiny):
    replies, packed = {}, {}
    for enabled in (True, False):
        switch.set_enabled(enabled)
        engine = LocalEngine(Backbone.load(tiny[family], "cpu", 128, 6), EngineSettings(precision="float32"), "cpu")
        with torch.profiler.profile() as profile:
            replies[enabled] = reply(engine, ["What do owls hunt?", "Why?"], (), "")
        packed[enabled] = any(event.name == "mkldnn::_linear_pointwise" for event in profile.events())
    assert packed == {True: True, False: False}
    for patched, stock in zip(replies[True], replies[False], strict=True):
        assert (patched.text, patched.probability) == (stock.text, pytest.approx(stock.probability, rel=1e-4))
