"""The paper's critic: a language model that reads a judgement in the released format and writes its label."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import takewhile
from typing import Any

import torch
from torch.nn.functional import cross_entropy

from selfrag import tokens
from selfrag.errors import ModelError
from selfrag.models.batching import pad
from selfrag.models.device import require_finite
from selfrag.models.loading import Weights, load_language_model, shared_tokenizer
from selfrag.models.prompt_format import decoder_start
from selfrag.models.tokenizer import Codec
from selfrag.records import Case
from selfrag.released import critic_prompt
from selfrag.tokens import Group

# Spelling is soon learnt, and at full weight it drowns the loss of the deciding token.
SPELLING_WEIGHT = 0.1


class GenerativeJudge:
    """Labels are spelled as plain text. Their probabilities are a softmax at the first token in which they differ."""

    def __init__(self, group: Group, name: str, device: str, max_tokens: int, weights: Weights) -> None:
        self.model = load_language_model(name, device, weights)
        self.task_type = "SEQ_2_SEQ_LM" if self.model.config.is_encoder_decoder else "CAUSAL_LM"
        self._codec, self._max_tokens = Codec(shared_tokenizer(name)), max_tokens
        if not (spelling := _spelling(self._codec, tokens.GROUPS[group])):
            raise ModelError(f'The tokenizer of "{name}" starts two {group} labels alike. Choose another critic.model.')
        self._prefix, self._suffixes = spelling

    def encode(self, case: Case) -> list[int]:
        """The prompt. Only the passage is truncated."""
        room = max(self._max_tokens - len(self._prompt(replace(case, passage=""))), self._max_tokens // 4)
        if len(ids := self._codec.encode(case.passage)) > room:
            case = replace(case, passage=self._codec.decode(ids[:room], case.passage))
        return self._prompt(case)

    def logits(self, batch: Sequence[list[int]]) -> torch.Tensor:
        logits = torch.stack([row[-1] for row in self._forward(batch, [self._prefix] * len(batch))])
        require_finite(logits, self.model.dtype)
        return logits[:, [suffix[0] for suffix in self._suffixes]]

    def losses(self, batch: Sequence[list[int]], labels: Sequence[int]) -> torch.Tensor:
        """The language-model loss of the label's spelling, plus a restricted softmax at the token that decides it."""
        targets = [self._prefix + self._suffixes[label] for label in labels]
        rows = self._forward(batch, [target[:-1] for target in targets])
        as_ids = partial(torch.tensor, device=self.model.device)
        spelling = torch.stack([cross_entropy(row, as_ids(ids)) for row, ids in zip(rows, targets, strict=True)])
        deciding = torch.stack([row[len(self._prefix)] for row in rows])[:, [suffix[0] for suffix in self._suffixes]]
        return SPELLING_WEIGHT * spelling + cross_entropy(deciding, as_ids(labels), reduction="none")

    def _prompt(self, case: Case) -> list[int]:
        instruction, text = critic_prompt(case)
        if self.model.config.is_encoder_decoder:
            return list(self._codec.source(self._codec.encode(instruction + tokens.PROMPT_INPUT + text)))
        return self._codec.opening(instruction + tokens.PROMPT_INPUT + text)

    def _forward(self, prompts: Sequence[list[int]], written: Sequence[list[int]]) -> list[torch.Tensor]:
        """For each prompt, the logits before its first ``written`` token and after each."""
        device, counts = self.model.device, [len(ids) + 1 for ids in written]
        if self.model.config.is_encoder_decoder:
            ids, mask = pad(prompts, device)
            targets, _ = pad([[decoder_start(self.model.config), *each] for each in written], device)
            output = self.model(input_ids=ids, attention_mask=mask, decoder_input_ids=targets, use_cache=False)
            return [row[:count] for row, count in zip(output.logits.float(), counts, strict=True)]
        ids, mask = pad([prompt + each for prompt, each in zip(prompts, written, strict=True)], device, left=True)
        options = {"position_ids": (mask.cumsum(1) - 1).clamp(min=0), "logits_to_keep": max(counts), "use_cache": False}
        output = self.model(input_ids=ids, attention_mask=mask, **options)
        return [row[-count:] for row, count in zip(output.logits.float(), counts, strict=True)]


def _spelling(codec: Codec, labels: Sequence[str]) -> tuple[list[int], list[list[int]]] | None:
    """The tokens that all labels start with, and each one's rest up to its EOS. The rests start with distinct tokens.

    Many vocabularies have "[F" as one token, and "[" before other letters. There the shared text is encoded apart.
    """
    for cut in (0, _shared_length(labels)):
        spelt = [codec.encode(label[:cut]) + codec.encode(label[cut:]) for label in labels]
        shared = _shared_length(spelt)
        suffixes = [[*ids[shared:], codec.tokenizer.eos_token_id] for ids in spelt]
        if len({suffix[0] for suffix in suffixes}) == len(labels):
            return spelt[0][:shared], suffixes
    return None


def _shared_length(sequences: Sequence[Sequence[Any]]) -> int:
    return sum(takewhile(bool, (len(set(column)) == 1 for column in zip(*sequences, strict=False))))
