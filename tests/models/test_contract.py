"""What every supported family of models must do, as generator and as critic. ``make test-gpu`` runs it on CUDA."""

import json
import math
from dataclasses import replace
from statistics import fmean

import pytest
import torch
import transformers as hf
from peft import AutoPeftModelForCausalLM, AutoPeftModelForSeq2SeqLM

from selfrag import tokens
from selfrag.commands.trial import TESTED
from selfrag.inference.chat_generator import ChatGenerator
from selfrag.inference.factory import open_engine
from selfrag.inference.generator import ReflectiveGenerator
from selfrag.inference.local import LocalEngine
from selfrag.inference.protocol import Job
from selfrag.labeling.cases import Labelled
from selfrag.models.adapter import load_adapted
from selfrag.models.backbone import Backbone
from selfrag.models.export.peft_adapter import write_portable
from selfrag.models.loading import load_config, load_tokenizer
from selfrag.models.prompt_format import Prompt
from selfrag.models.tokenizer import Codec
from selfrag.records import Case, Passage
from selfrag.segments import Annotated, Request, Step
from selfrag.settings.schema import EngineSettings
from selfrag.training.critic import train_critic
from selfrag.training.generator import train_generator
from selfrag.training.reflection import train_reflection

QUESTION = "What causes cholera?"
CHOLERA = Passage("1", "cholera.md", "Cholera", "Cholera spreads through water, and is treated with salts.")
INSTRUCT = ["llama3", "qwen3", "qwen3_5", "gemma3", "gemma4", "phi3", "granite", "lfm2"]


def requests_of(rows):
    return [Request(row.instruction, (), tokens.RETRIEVAL, row.steps[0].passage) for row in rows]


def test_a_critic_learns_its_labels_and_gives_them_after_reloading(family, settings_for, tmp_path):
    """IsSup's labels are those that tokenizers split unevenly."""
    settings = settings_for(family, {"critic.epochs": 16})
    claims = {"Water spreads it.": tokens.FULLY, "no no no no no no no no": tokens.NO_SUPPORT}
    cases = [(Case("support", "Why?", "Water.", sentence=claim), label) for claim, label in claims.items()]
    labelled = [Labelled(case, label, held_out) for case, label in cases for held_out in (False, True)]
    assert train_critic("support", labelled, settings, tmp_path).agreement == 100
    assert load_config(settings.critic.model).model_type in TESTED


def test_a_generator_learns_gold_answers_and_grades_its_own(family, settings_for, rows, tmp_path):
    settings = settings_for(family, {"generator.epochs": 8})
    report = train_generator([replace(row, utility=tokens.UTILITY[-1]) for row in rows], settings, tmp_path / "ours")
    assert report.last_loss < report.first_loss
    good, bad = ReflectiveGenerator(open_engine(tmp_path / "ours", settings, "")).segments(requests_of(rows))
    assert good.log_prob < 0 and good.relevance != bad.relevance
    assert [sum(good.relevance), sum(good.support), sum(good.utility)] == pytest.approx([1, 1, 1])
    assert_plain_peft_agrees(tmp_path / "ours", settings.generator.model, tmp_path / "portable")


@pytest.mark.parametrize("name", INSTRUCT)
def test_an_instruct_generator_answers_with_the_probabilities_that_it_was_trained_on(
    name, settings_for, rows, tmp_path
):
    """Training computes the logits itself, so it must scale and cap them as the family does."""
    changes = {"reflection.epochs": 1, "reflection.batch_size": 1, "reflection.learning_rate": 1e-9}
    settings = settings_for(name, changes | {"reflection.kl_weight": 0})
    report = train_reflection(rows, settings, tmp_path)
    engine, steps = open_engine(tmp_path, settings, ""), [row.steps[0] for row in rows]
    generator = ChatGenerator(engine, engine.layout)
    losses = [
        -math.log(probabilities[tokens.GROUPS[tokens.group_of(label)].index(label)])
        for step, grades in zip(steps, generator.grades(requests_of(rows), [s.text for s in steps]), strict=True)
        for label, probabilities in zip((step.relevance, step.support), grades, strict=True)
    ]
    assert fmean(losses) == pytest.approx(report.first_loss, abs=2e-3)
    assert all(candidate.step.text for candidate in generator.segments(requests_of(rows)))


def assert_plain_peft_agrees(generator, base, target):
    """Each load starts from another random state, so this also shows that no row of any matrix is left to chance."""
    torch.manual_seed(1)
    ours = load_adapted(generator, 4)
    ids = torch.tensor([[*ours.codec.encode(QUESTION), *ours.token_ids]])
    inputs = {"input_ids": ids[:, :3], "decoder_input_ids": ids} if ours.has_encoder else {"input_ids": ids}
    expected = ours.model(**inputs).logits
    torch.manual_seed(2)
    torch.testing.assert_close(load_adapted(generator, 4).model(**inputs).logits, expected, atol=0, rtol=0)
    write_portable(generator, target, base)
    auto = AutoPeftModelForSeq2SeqLM if ours.has_encoder else AutoPeftModelForCausalLM
    theirs = auto.from_pretrained(target).cpu()(**inputs).logits
    torch.testing.assert_close(theirs[..., ours.token_ids], expected[..., ours.token_ids], atol=1e-3, rtol=1e-3)


def test_a_batch_decodes_as_the_stock_model_does_row_by_row(family, miniature, device, monkeypatch):
    """The rows differ in their prompts' and targets' lengths, pass the sliding window, and end at different steps."""
    monkeypatch.setattr("selfrag.inference.local.packed_network", lambda _: None)  # as on a GPU
    backbone = Backbone.load(miniature(family), "cpu", 64, 8)
    backbone.add_reflection_tokens()
    engine, words = (
        LocalEngine(backbone, EngineSettings(precision="float32"), device),
        backbone.codec.encode(CHOLERA.text * 3),
    )

    def job(row):
        def script(scores):
            for token in words[: 2 * row + 1]:
                scores = yield token
            return scores.of(words[:8] + backbone.token_ids)

        start = backbone.layout.plain(QUESTION * (4 - row))
        return Job(Prompt(start.source, (*start.target, *words[:row])), script)

    jobs = list(map(job, range(4)))
    for row, (each, scores) in enumerate(zip(jobs, engine.run(jobs), strict=True)):
        source, target = each.prompt.source, [*each.prompt.target, *words[: 2 * row + 1]]
        inputs = {"input_ids": source, "decoder_input_ids": target} if source else {"input_ids": target}
        with torch.no_grad():
            logits = backbone.model(**{key: torch.tensor([ids], device=device) for key, ids in inputs.items()}).logits
        expected = logits[0, -1].log_softmax(0)[words[:8] + backbone.token_ids]
        assert scores.tolist() == pytest.approx(expected.tolist(), abs=2e-3)


@pytest.mark.parametrize("name", INSTRUCT)
def test_prompts_have_the_tokens_that_their_whole_text_has(name, miniature):
    stock, backbone = hf.AutoTokenizer.from_pretrained(miniature(name)), Backbone.load(miniature(name), "cpu", 256, 64)
    turn = [{"role": "user", "content": QUESTION}]
    chat = stock.apply_chat_template(turn, add_generation_prompt=True, enable_thinking=False, return_dict=False)
    assert backbone.codec.chat(QUESTION) == chat
    backbone.add_reflection_tokens()
    stock.add_tokens(list(tokens.ALL_TOKENS), special_tokens=True)
    steps = Step(tokens.NO_RETRIEVAL, "Sure!"), Step(tokens.RETRIEVAL, "Water.", CHOLERA, tokens.RELEVANT, tokens.FULLY)
    row = Annotated("1", QUESTION, steps, "[Utility:5]")
    whole = f"{tokens.PROMPT_OPEN}{QUESTION}{tokens.PROMPT_CLOSE}{row.wire()}{stock.eos_token}"
    assert backbone.layout.tokenize(row, 1.0)[0].target == stock(whole)["input_ids"]


def test_a_generator_that_was_stored_with_spaces_before_its_pieces_keeps_them(miniature, tmp_path):
    config = {"base": miniature("phi3"), "max_tokens": 64, "adapter": False}
    for stored, first in ((config, "▁"), (config | {"continuing": True}, "w")):
        (tmp_path / "generator.json").write_text(json.dumps(stored))
        codec = load_adapted(tmp_path, 4).codec
        assert codec.tokenizer.convert_ids_to_tokens(codec.encode("water"))[0][0] == first


def test_the_small_vocabulary_splits_labels_where_granites_does(miniature):
    def openings(name):
        codec = Codec(load_tokenizer(name))
        return [codec.decode(codec.encode(label)[:1]) for label in tokens.GROUPS["support"]]

    assert openings(miniature("granite")) == ["[F", "[", "["]
