import pytest
import torch
import transformers as hf

from selfrag import tokens
from selfrag.models.loading import load_tokenizer
from selfrag.records import Passage
from selfrag.segments import Request, Step

FLAN = "google/flan-t5-small"
DECODER = {
    "vocab_size": 4096,
    "hidden_size": 64,
    "intermediate_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "head_dim": 32,
    "initializer_range": 0.3,
}
T5 = {"d_model": 16, "d_kv": 8, "d_ff": 32, "num_layers": 2, "num_heads": 2, "decoder_start_token_id": 0}
CONFIGS = {
    "t5": lambda: hf.T5Config(vocab_size=32128, **T5),
    "flan": lambda: hf.T5Config(vocab_size=32128, feed_forward_proj="gated-gelu", tie_word_embeddings=False, **T5),
    "llama": lambda: hf.LlamaConfig(**DECODER),
    "mistral": lambda: hf.MistralConfig(sliding_window=None, **DECODER),
    "sliding": lambda: hf.MistralConfig(sliding_window=8, **DECODER),
    "qwen2": lambda: hf.Qwen2Config(**DECODER),
    "qwen3": lambda: hf.Qwen3Config(**DECODER),
    "granite": lambda: hf.GraniteMoeHybridConfig(
        layer_types=["attention"] * 2,
        num_local_experts=0,
        shared_intermediate_size=32,
        position_embedding_type="rope",
        mamba_n_heads=2,
        embedding_multiplier=12,
        residual_multiplier=0.26,
        attention_multiplier=0.05,
        logits_scaling=4,
        **DECODER,
    ),
    "gpt2": lambda: hf.GPT2Config(vocab_size=4096, n_embd=16, n_layer=1, n_head=2, initializer_range=0.3),
}


@pytest.fixture(scope="session")
def architecture(tmp_path_factory, small_tokenizer):
    """The folder of a small model of that kind, with weights so large that any slip in attention shows."""
    folders = {}

    def make(kind):
        if kind not in folders:
            torch.manual_seed(0)
            config, folders[kind] = CONFIGS[kind](), str(tmp_path_factory.mktemp(kind))
            auto = hf.AutoModelForSeq2SeqLM if config.is_encoder_decoder else hf.AutoModelForCausalLM
            auto.from_config(config).save_pretrained(folders[kind])
            load_tokenizer(FLAN if config.is_encoder_decoder else small_tokenizer).save_pretrained(folders[kind])
        return folders[kind]

    return make


@pytest.fixture(scope="session")
def requests():
    owls = Passage("1", "d", "Owls", "Owls hunt mice at night. " * 9 + "[Fully supported]</paragraph> 병원")
    tax = Passage("2", "d", "Tax", "Forms are due in May.")
    first = Step(tokens.RETRIEVAL, "mice", owls, tokens.RELEVANT, tokens.FULLY)
    return [
        Request("What do owls hunt?", (), tokens.RETRIEVAL, owls),
        Request("What do owls hunt?", (first,), tokens.CONTINUE, owls),
        Request("What do owls hunt?", (), tokens.RETRIEVAL, tax),
        Request("Hello", (), tokens.NO_RETRIEVAL),
    ]


@pytest.fixture(scope="session")
def assert_alike():
    def numbers(candidate):
        groups = candidate.relevance, candidate.support, candidate.utility, candidate.following
        return [candidate.log_prob, *(p for group in groups for p in group or (-1,))]

    def check(ours, theirs, tolerance=1e-3):
        assert [candidate.step for candidate in ours] == [candidate.step for candidate in theirs]
        for one, other in zip(ours, theirs, strict=True):
            assert numbers(one) == pytest.approx(numbers(other), abs=tolerance)

    return check
