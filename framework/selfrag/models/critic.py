"""The critic: for each group, a LoRA adapter on a cross-encoder or on a decoder-only model."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

import torch

from selfrag import tokens
from selfrag.errors import RunError
from selfrag.files import file_sha256
from selfrag.models.adapter import merged
from selfrag.models.batching import map_batches
from selfrag.models.classifying_critic import ClassifyingJudge, case_pair
from selfrag.models.device import flush_denormals, prepare_for_inference, uses_int8
from selfrag.models.generative_critic import GenerativeJudge
from selfrag.models.loading import Weights, identity, pin, shared_tokenizer
from selfrag.models.openvino.cross_encoder import QuantisedCrossEncoder, is_convertible
from selfrag.patches.packed_weights import pack_weights
from selfrag.records import Case
from selfrag.segments import Probs
from selfrag.settings.schema import CriticSettings, EnginePrecision
from selfrag.tokens import Group


class Judge(Protocol):
    """The critic's model for one group of reflection tokens: Retrieve, IsRel, IsSup or IsUse."""

    model: Any
    task_type: str

    def encode(self, case: Case) -> Any:
        """Tokenise a case for ``logits`` and ``losses``. The result has a length."""

    def logits(self, batch: Sequence[Any]) -> torch.Tensor:
        """A row for each case, in the order of the group's tokens."""

    def losses(self, batch: Sequence[Any], labels: Sequence[int]) -> torch.Tensor:
        """Each case's loss. A label is an index into the group's tokens."""


def base_critic(
    group: Group, settings: CriticSettings, device: str, weights: Weights = "float32", *, continues: bool = False
) -> Judge:
    """The group's untrained model. Encoders have a separator token, and decoder-only models have none."""
    name = settings.model_for(group)
    if shared_tokenizer(name).sep_token is None:
        return GenerativeJudge(group, name, device, settings.max_tokens, weights)
    return ClassifyingJudge(group, name, device, settings.max_tokens, weights, continues=continues)


@torch.inference_mode()
@flush_denormals()
def judge_cases(judge: Judge, cases: Sequence[Case], label: str = "") -> list[Probs]:
    """Each case's probabilities over its group's reflection tokens."""
    size = 8 if judge.model.device.type == "cpu" else 32
    rows = map_batches(lambda b: judge.logits(b).softmax(1).tolist(), list(map(judge.encode, cases)), len, size, label)
    return [tuple(row) for row in rows]


def _probabilities(judge: Judge | QuantisedCrossEncoder, cases: Sequence[Case], label: str) -> list[Probs]:
    if not isinstance(judge, QuantisedCrossEncoder):
        return judge_cases(judge, cases, label)
    rows = judge.logits(list(map(case_pair, cases)), label)
    return [tuple(torch.from_numpy(row).softmax(0).tolist()) for row in rows]


class Critic:
    """Predicts reflection tokens with the adapters in ``folder``, each loaded on its first use."""

    def __init__(
        self,
        folder: Path,
        settings: CriticSettings,
        device: str,
        precision: EnginePrecision = "float32",
        *,
        quiet: bool = False,
    ) -> None:
        self._quiet = quiet
        self._folder, self._settings, self._device, self._precision = folder, settings, device, precision
        self._judges: dict[Group, Judge | QuantisedCrossEncoder] = {}

    def probabilities(self, cases: Sequence[Case]) -> list[Probs]:
        probabilities_of: dict[Case, Probs] = {}
        for group in tokens.GROUPS:
            if distinct := list(dict.fromkeys(case for case in cases if case.group == group)):
                label = "" if self._quiet else f"judging {group}"
                probabilities_of.update(zip(distinct, _probabilities(self._judge(group), distinct, label), strict=True))
        return [probabilities_of[case] for case in cases]

    def label(self, cases: Sequence[Case]) -> list[str]:
        return [tokens.likeliest(case.group, p) for case, p in zip(cases, self.probabilities(cases), strict=True)]

    def _judge(self, group: Group) -> Judge | QuantisedCrossEncoder:
        if group not in self._judges:
            # A decoder-only critic is large: keep one at a time.
            self._judges = {name: each for name, each in self._judges.items() if not isinstance(each, GenerativeJudge)}
            self._judges[group] = self._open(group)
        return self._judges[group]

    def _open(self, group: Group) -> Judge | QuantisedCrossEncoder:
        if not (weights := self._folder / group / "adapter_model.safetensors").is_file():
            raise RunError(f"{weights} is missing. Copy the whole run, or delete {self._folder} and run again.")

        def load() -> Any:
            judge = base_critic(group, self._settings, "cpu")
            merged(judge.model, self._folder / group)
            return judge

        if uses_int8(self._precision, self._device) and is_convertible(name := self._settings.model_for(group)):
            key = identity(pin(name)), file_sha256(weights), self._settings.max_tokens
            return QuantisedCrossEncoder(key, lambda: load().encoder)
        prepare_for_inference((judge := load()).model, self._precision, self._device)
        pack_weights(judge.model)
        return judge
