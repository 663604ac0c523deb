"""A critic on a cross-encoder: it reads a short pair of texts, and has one output for each reflection token."""

from collections.abc import Sequence

import torch

from selfrag import tokens
from selfrag.models.cross_encoder import CrossEncoder
from selfrag.models.loading import Weights
from selfrag.models.pairs import Encoded, Pair, nli_columns
from selfrag.records import Case
from selfrag.text.sentences import evidence_window, standalone_claim
from selfrag.tokens import Group

CLAIM_WORDS = 60
CONTAINS_SENTENCE_LOGIT = 7.0


def case_pair(case: Case) -> Pair:
    """The text pair that the cross-encoder reads for a case, cut down to what a small model can use."""
    if case.group == "relevance":
        return case.instruction, case.passage
    claim = " ".join(case.sentence.split()[:CLAIM_WORDS])
    if not case.passage and case.group != "support":
        # Beside an empty text every request looks alike to a reranker, and training collapses.
        return case.instruction, claim or case.instruction
    if case.group == "retrieve":
        return claim, evidence_window(case.passage, claim)
    claim = standalone_claim(claim, case.instruction)
    # An NLI model reads the premise first.
    return evidence_window(case.passage, claim), claim


class ClassifyingJudge:
    """A cross-encoder with a new classification head, initialised from the pretrained head where their tasks agree.

    ``continues`` says that the training labels include [Continue to Use Evidence].
    """

    task_type = "SEQ_CLS"

    def __init__(
        self, group: Group, name: str, device: str, max_tokens: int, weights: Weights, *, continues: bool = False
    ) -> None:
        # PEFT changes the model's layers in place, so the encoder sees an adapter as soon as it is added.
        # It is too small to gain by four bits.
        self.encoder = CrossEncoder.load(name, device, max_tokens, "float32" if weights == "4bit" else weights)
        self.model = model = self.encoder.model
        path, old = [(path, m) for path, m in model.named_modules() if isinstance(m, torch.nn.Linear)][-1]
        head = torch.nn.Linear(old.in_features, len(tokens.GROUPS[group]), device=model.device)
        mix = _head_mix(group, self.encoder.labels, old.out_features).to(model.device)
        with torch.no_grad():
            head.weight.copy_(mix @ old.weight)
            head.bias.copy_(torch.zeros(len(mix)) if old.bias is None else mix @ old.bias)
            if continues and old.out_features == 1 and old.bias is not None:
                # A reranker already knows whether a passage holds a sentence.
                row = tokens.GROUPS[group].index(tokens.CONTINUE)
                head.weight[row], head.bias[row] = old.weight[0] / 2, (old.bias[0] - CONTAINS_SENTENCE_LOGIT) / 2
        model.set_submodule(path, head)
        model.num_labels = model.config.num_labels = len(mix)

    def encode(self, case: Case) -> Encoded:
        return self.encoder.format.encode(case_pair(case))

    def logits(self, batch: Sequence[Encoded]) -> torch.Tensor:
        return self.encoder.forward(batch)

    def losses(self, batch: Sequence[Encoded], labels: Sequence[int]) -> torch.Tensor:
        logits = self.logits(batch)
        return torch.nn.functional.cross_entropy(logits, torch.tensor(labels, device=logits.device), reduction="none")


def _head_mix(group: Group, labels: Sequence[str], outputs: int) -> torch.Tensor:
    """The matrix that gives each logit of the new head as a linear combination of the pretrained head's."""
    mix = torch.zeros(len(tokens.GROUPS[group]), outputs)
    if outputs == 1 and group in ("relevance", "utility"):
        mix[:, 0] = torch.linspace(-0.25, 0.25, len(mix))
    elif group == "support" and (columns := nli_columns(labels)):
        for row, classes in enumerate([("entailment",), ("entailment", "neutral"), ("neutral", "contradiction")]):
            mix[row, [columns[name] for name in classes]] = 0.5 / len(classes)
    return mix
