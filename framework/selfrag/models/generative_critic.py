"""The paper's critic: a decoder-only model that reads a judgement in the released format and writes its label."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch.nn.functional import cross_entropy

from selfrag import tokens
from selfrag.errors import ModelError
from selfrag.models.batching import pad
from selfrag.models.loading import Weights, load_model, load_tokenizer
from selfrag.models.tokenizer import Codec
from selfrag.records import Case
from selfrag.released import critic_prompt
from selfrag.tokens import Group

# Spelling is soon learnt, and at full weight it drowns the loss of the deciding token.
SPELLING_WEIGHT = 0.1


class GenerativeJudge:
    """Labels are spelled as plain text. Their probabilities are a softmax at the first token in which they differ."""

    task_type = "CAUSAL_LM"

    def __init__(self, group: Group, name: str, device: str, max_tokens: int, weights: Weights) -> None:
        self.model = load_model(name, "AutoModelForCausalLM", device, weights)
        self._codec, self._max_tokens = Codec(load_tokenizer(name)), max_tokens
        labels = [self._codec.encode(label) for label in tokens.GROUPS[group]]
        shared = next(position for position, ids in enumerate(zip(*labels, strict=False)) if len(set(ids)) > 1)
        self._prefix = labels[0][:shared]
        self._suffixes = [[*label[shared:], self._codec.tokenizer.eos_token_id] for label in labels]
        if len({suffix[0] for suffix in self._suffixes}) < len(labels):
            raise ModelError(f'The tokenizer of "{name}" starts two {group} labels alike. Choose another critic.model.')

    def encode(self, case: Case) -> list[int]:
        """The prompt and the labels' common prefix. Only the passage is truncated."""
        room = max(self._max_tokens - len(self._prompt(replace(case, passage=""))), self._max_tokens // 4)
        if len(ids := self._codec.encode(case.passage)) > room:
            case = replace(case, passage=self._codec.decode(ids[:room], case.passage))
        return self._prompt(case) + self._prefix

    def logits(self, batch: Sequence[list[int]]) -> torch.Tensor:
        return self._forward(batch, 1)[:, 0, [suffix[0] for suffix in self._suffixes]]

    def losses(self, batch: Sequence[list[int]], labels: Sequence[int]) -> torch.Tensor:
        """The language-model loss of the label's spelling, plus a restricted softmax at the token that decides it."""
        targets = [self._prefix + self._suffixes[label] for label in labels]
        rows = [ids + self._suffixes[label][:-1] for ids, label in zip(batch, labels, strict=True)]
        target_ids, mask = pad(targets, self.model.device, left=True)
        logits = self._forward(rows, target_ids.shape[1])
        spelling = (cross_entropy(logits.transpose(1, 2), target_ids, reduction="none") * mask).sum(1) / mask.sum(1)
        deciding = logits[range(len(labels)), [-len(self._suffixes[label]) for label in labels]]
        restricted = deciding[:, [suffix[0] for suffix in self._suffixes]]
        return SPELLING_WEIGHT * spelling + cross_entropy(restricted, target_ids.new_tensor(labels), reduction="none")

    def _prompt(self, case: Case) -> list[int]:
        instruction, text = critic_prompt(case)
        return self._codec.opening(instruction + tokens.PROMPT_INPUT + text)

    def _forward(self, rows: Sequence[list[int]], logits_to_keep: int) -> torch.Tensor:
        ids, mask = pad(rows, self.model.device, left=True)
        positions = (mask.cumsum(1) - 1).clamp(min=0)
        options = {"position_ids": positions, "logits_to_keep": logits_to_keep, "use_cache": False}
        return self.model(input_ids=ids, attention_mask=mask, **options).logits.float()
