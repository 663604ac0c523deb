"""Tiny random models of each supported family, made with no download.

Each tokenizer has its family's pipeline, markers and form of chat template, and a small vocabulary that is learnt here.
"""

import json
import os
from functools import cache
from pathlib import Path

import pytest
import torch
import transformers as hf
from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers, processors, trainers

from selfrag import tokens
from selfrag.records import Passage
from selfrag.segments import Annotated, Step
from selfrag.settings.layers import merge, nest
from selfrag.settings.schema import Settings

VOCABULARY = 1536
GPT4 = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
SMALL = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
# Weights so large that any slip in attention shows.
DECODER = {**SMALL, "num_key_value_heads": 1, "head_dim": 32, "initializer_range": 0.2}
SLIDING = {"sliding_window": 16, "layer_types": ["sliding_attention", "full_attention"]}


@cache
def texts():
    paths = sorted(Path(__file__).parents[2].glob("corpora/biomedical/starter/documents/*"))
    words = [token.strip("[]<>/") for token in tokens.ALL_TOKENS]
    # GPT-4's vocabulary and those built on it have "[F" and "[I" as tokens, but not "[P", "[N" or "[R".
    return [path.read_text(encoding="utf-8") for path in paths] + [
        *words,
        "[F",
        "[I",
        "[",
        "]",
        "Yes",
        "I don't know.",
    ] * 40


def learnt(splitting, alphabet):
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = splitting
    trainer = trainers.BpeTrainer(vocab_size=VOCABULARY, initial_alphabet=alphabet, show_progress=False)
    tokenizer.train_from_iterator(texts(), trainer)
    model = json.loads(tokenizer.to_str())["model"]
    return model["vocab"], [tuple(pair) for pair in model["merges"]]


def gpt4_splitting():
    steps = [pre_tokenizers.Split(Regex(GPT4), "isolated"), pre_tokenizers.ByteLevel(False, use_regex=False)]
    return pre_tokenizers.Sequence(steps)


@cache
def byte_level():
    vocabulary, merges = learnt(gpt4_splitting(), pre_tokenizers.ByteLevel.alphabet())
    return vocabulary, sorted(merges, key=lambda pair: pair[0] != "[")


@cache
def sentencepiece(*special):
    vocabulary, merges = learnt(pre_tokenizers.Metaspace(), list(map(chr, range(33, 127))))
    # A line break is a byte, which merges with nothing.
    pieces = [*special, *(f"<0x{byte:02X}>" for byte in range(256)), *(p for p in vocabulary if "\n" not in p)]
    return {piece: index for index, piece in enumerate(pieces)}, [m for m in merges if "\n" not in "".join(m)]


def template(turn, *, start="", assistant="assistant", reply=""):
    """``turn`` has the places ROLE and TEXT. ``reply`` follows the assistant's header in a prompt."""
    header = turn.partition("TEXT")[0].replace("ROLE", assistant)
    role = f"{{{{ '{assistant}' if m.role == 'assistant' else m.role }}}}"
    each = turn.replace("ROLE", role).replace("TEXT", "{{ m.content }}")
    ending = f"{{% if add_generation_prompt %}}{header}{reply}{{% endif %}}"
    return f"{start}{{% for m in messages %}}{each}{{% endfor %}}{ending}"


CHATML = "<|im_start|>ROLE\nTEXT<|im_end|>\n"


def gpt4_tokenizer(markers, chat, *, bos=None, ignore_merges=False):
    backend = Tokenizer(models.BPE(*byte_level(), ignore_merges=ignore_merges))
    backend.pre_tokenizer, backend.decoder = gpt4_splitting(), decoders.ByteLevel()
    backend.add_special_tokens([*filter(None, [bos]), *markers])
    if bos:
        start = [(bos, backend.token_to_id(bos))]
        backend.post_processor = processors.TemplateProcessing(single=f"{bos} $A", special_tokens=start)
    return hf.PreTrainedTokenizerFast(tokenizer_object=backend, bos_token=bos, eos_token=markers[0], chat_template=chat)


def qwen_tokenizer(kind):
    vocabulary, merges = byte_level()
    thought = "{% if enable_thinking is false %}<think>\n\n</think>\n\n{% endif %}"
    tokenizer = kind(dict(vocabulary), merges, eos_token="<|im_end|>", chat_template=template(CHATML, reply=thought))
    tokenizer.add_tokens(["<|im_start|>"], special_tokens=True)
    tokenizer.add_tokens(["<think>", "</think>"])
    return tokenizer


def gemma_tokenizer(opening, closing):
    chat = template(f"{opening}ROLE\nTEXT{closing}\n", start="<bos>", assistant="model")
    pieces = sentencepiece("<pad>", "<eos>", "<bos>", "<unk>", "<mask>")
    tokenizer = hf.GemmaTokenizer(*pieces, add_bos_token=True, chat_template=chat)
    tokenizer.add_tokens([opening, closing, "<image>", "<audio>", "<video>"], special_tokens=True)
    return tokenizer


def llama3():
    chat = template("<|start_header_id|>ROLE<|end_header_id|>\n\nTEXT<|eot_id|>", start="<|begin_of_text|>")
    markers = ["<|eot_id|>", "<|start_header_id|>", "<|end_header_id|>"]
    tokenizer = gpt4_tokenizer(markers, chat, bos="<|begin_of_text|>", ignore_merges=True)
    rope = {"rope_type": "llama3", "rope_theta": 5e5, "factor": 32.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
    rope["original_max_position_embeddings"] = 64
    return tokenizer, hf.LlamaConfig(vocab_size=len(tokenizer), rope_parameters=rope, **DECODER)


def qwen2():
    tokenizer = qwen_tokenizer(hf.Qwen2Tokenizer)
    return tokenizer, hf.Qwen2Config(vocab_size=len(tokenizer) + 64, **DECODER | {"hidden_size": 64})


def qwen3():
    tokenizer = qwen_tokenizer(hf.Qwen2Tokenizer)  # its embedding matrix has spare rows
    return tokenizer, hf.Qwen3Config(vocab_size=len(tokenizer) + 64, tie_word_embeddings=True, **DECODER)


def qwen3_5():
    tokenizer = qwen_tokenizer(hf.Qwen3_5Tokenizer)
    text = {"vocab_size": len(tokenizer) + 64, "layer_types": ["linear_attention", "full_attention"], **DECODER}
    text |= {"linear_key_head_dim": 8, "linear_value_head_dim": 8, "linear_num_key_heads": 1}
    text |= {"linear_num_value_heads": 2, "rope_parameters": {"rope_type": "default", "mrope_section": [2, 1, 1]}}
    vision = {"depth": 1, "hidden_size": 16, "intermediate_size": 16, "num_heads": 2, "out_hidden_size": 32}
    return tokenizer, hf.Qwen3_5Config(text_config=text, vision_config=vision | {"num_position_embeddings": 4})


def gemma3():
    tokenizer = gemma_tokenizer("<start_of_turn>", "<end_of_turn>")
    refusal = "{% if messages[0].role == 'system' %}{{ raise_exception('System role not supported') }}{% endif %}"
    tokenizer.chat_template = refusal + tokenizer.chat_template
    return tokenizer, hf.Gemma3Config(
        text_config={"vocab_size": len(tokenizer), "query_pre_attn_scalar": 32, **SLIDING, **DECODER},
        vision_config={**SMALL, "image_size": 8, "patch_size": 4},
        mm_tokens_per_image=4,
        image_token_index=tokenizer.convert_tokens_to_ids("<image>"),
    )


def gemma4():
    tokenizer = gemma_tokenizer("<|turn>", "<turn|>")
    text = {"vocab_size": len(tokenizer), "vocab_size_per_layer_input": len(tokenizer), **SLIDING, **DECODER}
    text |= {"hidden_size_per_layer_input": 8, "global_head_dim": 32, "final_logit_softcapping": 30.0}
    text |= {"num_hidden_layers": 4, "layer_types": SLIDING["layer_types"] * 2, "num_kv_shared_layers": 2}
    vision = {**SMALL, "num_key_value_heads": 2, "head_dim": 16, "patch_size": 4, "position_embedding_size": 8}
    ids = {f"{kind}_token_id": tokenizer.convert_tokens_to_ids(f"<{kind}>") for kind in ("image", "audio", "video")}
    return tokenizer, hf.Gemma4Config(text_config=text, vision_config=vision, **ids)


def phi3():
    chat = template("<|ROLE|>\nTEXT<|end|>\n")
    tokenizer = hf.LlamaTokenizer(*sentencepiece("<unk>", "<s>", "</s>"), eos_token="<|endoftext|>", chat_template=chat)
    tokenizer.add_tokens(["<|system|>", "<|user|>", "<|assistant|>", "<|end|>"], special_tokens=True)
    ends = {"eos_token_id": tokenizer.eos_token_id, "pad_token_id": tokenizer.eos_token_id}
    return tokenizer, hf.Phi3Config(vocab_size=len(tokenizer) + 4, initializer_range=0.2, **ends, **SMALL)


def granite():
    chat = template("<|start_of_role|>ROLE<|end_of_role|>TEXT<|end_of_text|>\n")
    tokenizer = gpt4_tokenizer(["<|end_of_text|>", "<|start_of_role|>", "<|end_of_role|>"], chat)
    dense = {"layer_types": ["attention"] * 2, "num_local_experts": 0, "shared_intermediate_size": 48}
    scales = {"embedding_multiplier": 12, "residual_multiplier": 0.26, "attention_multiplier": 0.05}
    options = {"position_embedding_type": "rope", "mamba_n_heads": 2, "logits_scaling": 4, "tie_word_embeddings": True}
    return tokenizer, hf.GraniteMoeHybridConfig(vocab_size=len(tokenizer), **dense, **scales, **options, **DECODER)


def lfm2():
    start = "<|startoftext|>"
    tokenizer = gpt4_tokenizer(["<|im_end|>", "<|im_start|>"], template(CHATML, start=start), bos=start)
    layers = {"layer_types": ["conv", "full_attention"], "block_multiple_of": 16, "num_key_value_heads": 1}
    return tokenizer, hf.Lfm2Config(vocab_size=len(tokenizer) + 64, initializer_range=0.2, **layers, **SMALL)


def t5():
    pieces = [piece for piece in sentencepiece("<pad>", "</s>", "<unk>")[0] if not piece.startswith("<0x")]
    tokenizer = hf.T5Tokenizer([(piece, -1.0) for piece in pieces], extra_ids=0)
    sizes = {"d_model": 32, "d_kv": 16, "d_ff": 32, "num_layers": 2, "num_heads": 2, "feed_forward_proj": "gated-gelu"}
    return tokenizer, hf.T5Config(vocab_size=len(tokenizer) + 28, decoder_start_token_id=0, **sizes)


def t5gemma():
    tokenizer = gemma_tokenizer("<start_of_turn>", "<end_of_turn>")
    half = {"vocab_size": len(tokenizer), "query_pre_attn_scalar": 32, **DECODER}
    return tokenizer, hf.T5GemmaConfig(encoder=dict(half), decoder=dict(half), vocab_size=len(tokenizer))


def bert(**head):
    pieces = [piece for piece in sentencepiece("[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]")[0] if piece != "▁"]
    names = [*pieces[:5], *(name for piece in pieces[261:] for name in (piece.strip("▁"), f"##{piece}"))]
    tokenizer = hf.BertTokenizer({name: index for index, name in enumerate(dict.fromkeys(names))})
    return tokenizer, hf.BertConfig(vocab_size=len(tokenizer), **head, **SMALL | {"num_hidden_layers": 1})


FAMILIES = {make.__name__: make for make in (llama3, qwen3, qwen3_5, gemma3, gemma4, phi3, granite, lfm2, t5, t5gemma)}
OTHERS = {
    "qwen2": qwen2,
    "reranker": lambda: bert(num_labels=1),
    "nli": lambda: bert(id2label=dict(enumerate(["contradiction", "entailment", "neutral"]))),
}


@pytest.fixture(scope="session")
def miniature(tmp_path_factory):
    """The folder of a tiny model of that family."""

    @cache
    def make(name):
        torch.manual_seed(0)
        (tokenizer, config), folder = (FAMILIES | OTHERS)[name](), tmp_path_factory.mktemp(name)
        auto = hf.AutoModelForSeq2SeqLM if config.is_encoder_decoder else hf.AutoModelForCausalLM
        auto = hf.AutoModelForImageTextToText if hasattr(config, "vision_config") else auto
        auto = hf.AutoModelForSequenceClassification if config.model_type == "bert" else auto
        auto.from_config(config).save_pretrained(folder)
        tokenizer.save_pretrained(folder)
        return str(folder)

    return make


@pytest.fixture(params=FAMILIES)
def family(request):
    return request.param


@pytest.fixture(scope="session")
def device():
    """``make test-gpu`` names CUDA. If it is not there, the tests fail and do not skip."""
    return os.environ.get("SELFRAG_TEST_DEVICE", "cpu")


@pytest.fixture(scope="session")
def settings_for(miniature, device):
    """Settings with that family's tiny model as generator and critic, in float32 on the device under test."""

    def make(family, changes=()):
        model = {"model": miniature(family), "min_steps": 0, "learning_rate": 0.02, "max_tokens": 96}
        values = {"device": device, "generator": model, "critic": model | {"support_model": ""}}
        values |= {"training": {"precision": "float32"}, "reflection": {"layers": 1}, "decoding": {"max_new_tokens": 8}}
        return Settings.model_validate(merge(values, nest(dict(changes))))

    return make


@pytest.fixture(scope="session")
def rows():
    """One question's annotated answers, from a relevant passage and from an irrelevant one."""
    cholera = Passage("1", "cholera.md", "Cholera", "Cholera spreads through water, and is treated with salts.")
    dengue = Passage("2", "dengue.md", "Dengue", "Mosquitoes spread dengue.")
    steps = [
        Step(tokens.RETRIEVAL, "water", cholera, tokens.RELEVANT, tokens.FULLY),
        Step(tokens.RETRIEVAL, "the mosquitoes", dengue, tokens.IRRELEVANT, tokens.NO_SUPPORT),
    ]
    return [Annotated(step.text, "What causes cholera?", (step,)) for step in steps]
