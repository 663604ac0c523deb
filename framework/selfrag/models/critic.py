"""The critic: for each group, a LoRA adapter and a head with one output per reflection token."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from peft import PeftModel

from selfrag import tokens
from selfrag.domain.settings import CriticSettings
from selfrag.metrics import words
from selfrag.models.cross_encoder import CrossEncoder, Pair, nli_columns
from selfrag.records import Case
from selfrag.tokens import Group

WINDOW_MARGIN = 8
CLAIM_WORDS = 60
HOLDS_IT_LOGIT = 7.0


def evidence_window(passage: str, claim: str) -> str:
    """The stretch of the passage that shares most words with the claim. Small NLI models lose their way in more."""
    pieces, wanted = passage.split(), set(words(claim))
    width = len(claim.split()) + 2 * WINDOW_MARGIN
    held = [wanted.intersection(words(piece)) for piece in pieces]
    counts = [len(set().union(*held[start : start + width])) for start in range(max(len(pieces) - width, 0) + 1)]
    best = [start for start, count in enumerate(counts) if count == max(counts)]
    start = best[len(best) // 2]
    return " ".join(pieces[start : start + width])


def case_pair(case: Case, *, brief: bool = True) -> Pair:
    """The two texts that a judgement reads. ``brief`` keeps to what a small cross-encoder can use."""
    if not brief:
        fields = {"Evidence": case.passage, "Text so far": case.preceding, "Output": case.sentence}
        return f"Instruction: {case.instruction}\n", "\n".join(f"{k}: {v}" for k, v in fields.items() if v)
    if case.group == "relevance":
        return case.instruction, case.passage
    claim = " ".join(case.sentence.split()[:CLAIM_WORDS])
    if case.group == "support" and len(words(claim)) < 3:
        # "Yes" or "in 2019" claims nothing without its question.
        claim = f"{case.instruction} {claim}"
    if case.passage:
        window = evidence_window(case.passage, claim)
        # An NLI model reads the premise first, and a reranker what is sought.
        return (window, claim) if case.group == "support" else (claim, window)
    return case.instruction, claim


def is_brief(encoder: CrossEncoder) -> bool:
    """Encoders have a separator token; a decoder-only critic reads every field whole."""
    return encoder.codec.tokenizer.sep_token is not None


def base_critic(group: Group, settings: CriticSettings, device: str, *, continues: bool = False) -> CrossEncoder:
    """The group's base model under a new head, which starts from the old one where their tasks agree.

    ``continues`` says that some answers keep their passage for a further segment.
    """
    encoder = CrossEncoder.load(settings.model_for(group), device, settings.max_tokens)
    model = encoder.model
    path, old = [(path, m) for path, m in model.named_modules() if isinstance(m, torch.nn.Linear)][-1]
    head = torch.nn.Linear(old.in_features, len(tokens.GROUPS[group]), device=model.device)
    mix = _head_mix(group, model.config, old.out_features).to(model.device) * is_brief(encoder)
    with torch.no_grad():
        head.weight.copy_(mix @ old.weight)
        head.bias.copy_(torch.zeros(len(mix)) if old.bias is None else mix @ old.bias)
        if continues and old.out_features == 1 and old.bias is not None:
            # A reranker already knows whether a passage holds a sentence.
            row = tokens.GROUPS[group].index(tokens.CONTINUE)
            head.weight[row], head.bias[row] = old.weight[0] / 2, (old.bias[0] - HOLDS_IT_LOGIT) / 2
    model.set_submodule(path, head)
    model.num_labels = model.config.num_labels = len(mix)
    return encoder


def _head_mix(group: Group, config: Any, outputs: int) -> torch.Tensor:
    """Each new output as a mix of the old ones."""
    mix = torch.zeros(len(tokens.GROUPS[group]), outputs)
    if outputs == 1 and group in ("relevance", "utility"):
        mix[:, 0] = torch.linspace(-0.25, 0.25, len(mix))
    elif group == "support" and (columns := nli_columns(config)):
        for row, classes in enumerate([("entailment",), ("entailment", "neutral"), ("neutral", "contradiction")]):
            mix[row, [columns[name] for name in classes]] = 0.5 / len(classes)
    return mix


def verdicts(encoder: CrossEncoder, cases: Sequence[Case], label: str = "") -> list[str]:
    rows = encoder.logits([case_pair(case, brief=is_brief(encoder)) for case in cases], label)
    return [tokens.likeliest(case.group, row.tolist()) for case, row in zip(cases, rows, strict=True)]


class Critic:
    """Reads the adapters in ``folder``, each on its first use."""

    def __init__(self, folder: Path, settings: CriticSettings, device: str) -> None:
        self._folder, self._settings, self._device = folder, settings, device
        self._encoders: dict[Group, CrossEncoder] = {}

    def label(self, cases: Sequence[Case]) -> list[str]:
        labels: dict[Case, str] = {}
        for group in tokens.GROUPS:
            if asked := list(dict.fromkeys(case for case in cases if case.group == group)):
                labels.update(zip(asked, verdicts(self._encoder(group), asked, f"judging {group}"), strict=True))
        return [labels[case] for case in cases]

    def _encoder(self, group: Group) -> CrossEncoder:
        if group not in self._encoders:
            # A decoder-only critic is large: keep one at a time.
            self._encoders = {name: encoder for name, encoder in self._encoders.items() if is_brief(encoder)}
            encoder = base_critic(group, self._settings, self._device)
            encoder.model = PeftModel.from_pretrained(encoder.model, self._folder / group).merge_and_unload().eval()
            self._encoders[group] = encoder
        return self._encoders[group]
