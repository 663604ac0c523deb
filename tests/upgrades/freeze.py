"""Freeze what the installed release stores: python tests/upgrades/freeze.py tests/upgrades/format_N

Writes ``stored.tar.xz``, with a Hugging Face cache of tiny random models and, for each generator family, a domain, a
run and an export; ``FAMILY.json``, with the command that made the run and its answers; and ``interface.json`` and
``settings.json``, the public names. It downloads nothing, and never overwrites a folder.

Libraries are imported inside functions, as they read their cache's place from the environment on import.
"""

import io
import json
import os
import shutil
import sys
import tarfile
import tempfile
from contextlib import chdir, redirect_stdout
from hashlib import sha1
from pathlib import Path

DOMAIN = "workshop"
FACTS = [
    {"text": "A standard membership costs 40 euros a month.", "source": "Price list, 2026"},
    {"text": "The workshop's cat is called Biscuit.", "source": "Newsletter"},
]
SHARED_SETTINGS = {
    "search.reranker": "frozen/reranker",
    "teacher.reranker": "frozen/reranker",
    "teacher.nli": "frozen/nli",
    "teacher.rows": 30,
    "critic.model": "frozen/reranker",
    "critic.support_model": "frozen/nli",
    "critic.rank": 2,
    "critic.learning_rate": 0.02,
    "facts.nli": "frozen/nli",
    "generator.rank": 4,
    "generator.learning_rate": 0.001,
    "training.precision": "float32",
    "decoding.max_new_tokens": 6,
    "decoding.depth": 2,
    "decoding.threshold": 0.0,
    "tune.trials": 8,
    "tune.min_coverage": 1.0,
    "eval.max_new_tokens": 6,
    "eval.judge": "frozen/judge",
    "eval.judged": 4,
    "eval.resamples": 200,
}
SETTINGS = {
    "t5": SHARED_SETTINGS | {"generator.model": "frozen/t5", "tune.judged": 4},
    "llama": SHARED_SETTINGS | {"generator.model": "frozen/llama", "tune.judged": 0},
}
PRESET = "mine"
ASKED = [
    {"question": "Why is PVC banned from the laser cutter?"},
    {"question": "How many guests may a member bring?", "preset": PRESET},
    {"question": "Why is PVC banned from the laser cutter?", "preset": PRESET},
    {"question": "Which door does the key fob open?", "preset": "fast"},
    {"question": "When does the workshop close?", "filter": {"doc": "opening-hours.md"}},
    {"question": "What does a standard membership cost?"},
    {"question": "What is the workshop's cat called?"},
    {"question": "How old must you be to join?", "strategy": "crag"},
    {"question": "When are the public tours?", "strategy": "one-step"},
]


def run_cli(*arguments):
    """What the command prints."""
    from selfrag.cli.main import main

    argv, sys.argv = sys.argv, ["selfrag", *map(str, arguments)]
    try:
        with redirect_stdout(io.StringIO()) as printed:
            main()
    except SystemExit as stop:
        if stop.code:
            raise
    finally:
        sys.argv = argv
    return printed.getvalue()


def set_flags(settings):
    return [word for key, value in settings.items() for word in ("--set", f"{key}={value}")]


def ask_flags(options):
    flags = [word for key in ("preset", "strategy") if key in options for word in (f"--{key}", options[key])]
    return flags + [word for pair in options.get("filter", {}).items() for word in ("--filter", "=".join(pair))]


def train_tokenizers(texts):
    """A Unigram, a byte-level BPE and a WordPiece tokenizer, as T5, Llama 3 and BERT have."""
    import tokenizers as tk
    from transformers import PreTrainedTokenizerFast as Fast

    unigram, bpe, wordpiece = (
        tk.SentencePieceUnigramTokenizer(),
        tk.ByteLevelBPETokenizer(),
        tk.BertWordPieceTokenizer(),
    )
    options = {"vocab_size": 600, "show_progress": False}
    unigram.train_from_iterator(texts, special_tokens=["<pad>", "</s>", "<unk>"], unk_token="<unk>", **options)
    bpe.train_from_iterator(texts, special_tokens=["<pad>", "</s>", "<s>"], **options)
    wordpiece.train_from_iterator(texts, special_tokens=["[PAD]", "[SEP]", "[CLS]", "[UNK]"], **options)

    def framed(trained, single, pair, special, **names):
        tokenizer = tk.Tokenizer.from_str(trained.to_str())
        tokenizer.post_processor = tk.processors.TemplateProcessing(single=single, pair=pair, special_tokens=special)
        return Fast(tokenizer_object=tokenizer, model_max_length=512, **names)

    ends = {"pad_token": "<pad>", "eos_token": "</s>"}
    bert = {f"{name}_token": f"[{name.upper()}]" for name in ("pad", "sep", "cls", "unk")}
    return (
        framed(unigram, "$A </s>", "$A </s> $B </s>", [("</s>", 1)], unk_token="<unk>", **ends),
        framed(bpe, "<s> $A", "<s> $A <s> $B", [("<s>", 2)], bos_token="<s>", **ends),
        framed(wordpiece, "[CLS] $A [SEP]", "[CLS] $A [SEP] $B:1 [SEP]:1", [("[SEP]", 1), ("[CLS]", 2)], **bert),
    )


def write_models(hub, texts):
    """Models with Hub ids: one in a local folder is fingerprinted by its path and times, so its run cannot move."""
    import torch
    import transformers as hf

    unigram, bpe, wordpiece = train_tokenizers(texts)
    # Large initial weights keep scores far apart, so that another CPU's rounding changes no ranking.
    small = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 32}
    small |= {"initializer_range": 0.3, "pad_token_id": 0}
    t5 = {"d_model": 16, "d_kv": 8, "d_ff": 32, "num_layers": 1, "num_heads": 2, "decoder_start_token_id": 0}
    llama = hf.LlamaConfig(vocab_size=len(bpe), bos_token_id=2, eos_token_id=1, **small)
    bert = {"vocab_size": len(wordpiece), **small}
    nli = dict(enumerate(["contradiction", "entailment", "neutral"]))
    models = {
        "t5": (hf.T5ForConditionalGeneration, hf.T5Config(vocab_size=len(unigram), **t5), unigram),
        "llama": (hf.LlamaForCausalLM, llama, bpe),
        "reranker": (hf.BertForSequenceClassification, hf.BertConfig(num_labels=1, **bert), wordpiece),
        "nli": (hf.BertForSequenceClassification, hf.BertConfig(id2label=nli, **bert), wordpiece),
        "judge": (hf.BertForSequenceClassification, hf.BertConfig(id2label=nli, **bert), wordpiece),
    }
    for seed, (name, (architecture, config, tokenizer)) in enumerate(models.items()):
        repo, commit = hub / f"models--frozen--{name}", sha1(name.encode()).hexdigest()
        torch.manual_seed(seed)
        model = architecture(config)
        if name == "t5":  # with tied embeddings it only repeats its last token, and says nothing
            model.lm_head.weight = torch.nn.Parameter(torch.randn_like(model.lm_head.weight))
            model.config.tie_word_embeddings = False
        model.save_pretrained(repo / "snapshots" / commit)
        tokenizer.save_pretrained(repo / "snapshots" / commit)
        (repo / "refs").mkdir()
        (repo / "refs" / "main").write_text(commit)


def scaffold():
    run_cli("new", DOMAIN)
    domain = Path("domains", DOMAIN)
    (domain / "facts.jsonl").write_text("".join(json.dumps(fact) + "\n" for fact in FACTS), encoding="utf-8")
    return domain


def record(family):
    """Make the family's run and export in the working folder, and return what a later release must reproduce."""
    domain, run = scaffold(), Path("runs", DOMAIN)
    command = ["run", domain.as_posix(), "--profile", "laptop", *set_flags(SETTINGS[family])]
    run_cli(*command)
    presets = json.loads(run_cli("presets", run, "--add", f"{PRESET}=7", "--json"))
    run_cli("card", run)
    run_cli("export", run, "export", "--with-corpus")
    answers = []
    for asked in ASKED:
        options = {key: value for key, value in asked.items() if key != "question"}
        reply = run_cli("ask", run, asked["question"], *ask_flags(options), "--json")
        answers.append({"options": options, "flags": ask_flags(options), "reply": json.loads(reply)})
    manifest = json.loads((run / "manifest.json").read_text(encoding="utf-8"))
    manifest["source"] = [place for place in manifest["source"] if not Path(place).is_absolute()]
    write_json(run / "manifest.json", manifest)
    return {"command": command, "settings": SETTINGS[family], "presets": presets, "answers": answers}


def record_interface(target):
    import interface

    domain, run = Path("domains", DOMAIN), Path("runs", DOMAIN)
    write_json(target / "settings.json", interface.setting_defaults(domain))
    write_json(target / "interface.json", interface.describe(domain, run, SETTINGS["t5"], run_cli))


def write_json(path, value):
    path.write_text(json.dumps(value, indent=1, ensure_ascii=False) + "\n", encoding="utf-8")


def pack(root, archive):
    """Refuses a file that names a folder of the machine that made it."""
    import selfrag

    places = [os.fsencode(place) for place in (root, Path.home(), sys.prefix, Path(selfrag.__file__).parent)]
    with tarfile.open(archive, "w:xz") as tar:
        for path in sorted(path for path in root.rglob("*") if path.is_file()):
            content = path.read_bytes()
            if named := [place for place in places if place in content]:
                raise SystemExit(f"{path} names {os.fsdecode(named[0])}.")
            member = tarfile.TarInfo(path.relative_to(root).as_posix())
            member.size, member.mtime = len(content), int(path.stat().st_mtime)
            tar.addfile(member, io.BytesIO(content))


def freeze(target):
    target.mkdir(parents=True)
    with tempfile.TemporaryDirectory() as temporary:
        root, cache = Path(temporary).resolve() / "stored", Path(temporary, "cache")
        os.environ.update(HF_HUB_CACHE=str(root / "hub"), HF_HUB_OFFLINE="1", SELFRAG_CACHE=str(cache))
        with chdir(temporary):
            files = sorted(path for path in (scaffold() / "sample").rglob("*") if path.is_file())
            write_models(root / "hub", [path.read_text(encoding="utf-8") for path in files])
        for family in SETTINGS:
            (root / family).mkdir()
            with chdir(root / family):
                write_json(target / f"{family}.json", record(family))
            shutil.rmtree(cache)
        pack(root, target / "stored.tar.xz")
        with chdir(root / "t5"):
            record_interface(target)


if __name__ == "__main__":
    freeze(Path(sys.argv[1]).resolve())
