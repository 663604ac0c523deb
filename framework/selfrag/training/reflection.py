"""Teaching an instruct model the reflection tokens on its own answers, while its text stays the base model's.

The tokens' output rows start from a linear probe on the frozen states (Kumar et al. 2022). LoRA on the top layers then
trains with them, under a KL penalty against the base model at every position of the text.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean
from typing import Any, cast

import torch
from torch.nn.functional import cross_entropy, kl_div

from selfrag import tokens
from selfrag.errors import DataError
from selfrag.inference.chat_generator import refusal_prior
from selfrag.models.adapter import GeneratorAdapter
from selfrag.models.backbone import Backbone
from selfrag.models.chat_format import ChatFormat, ChatPrompts
from selfrag.models.device import flush_denormals
from selfrag.models.prompt_format import TokenizedExample
from selfrag.progress import track
from selfrag.segments import Annotated
from selfrag.settings.schema import Lora, Settings
from selfrag.training.distributed import DistributedState
from selfrag.training.frozen_states import FinalStates
from selfrag.training.linear_probe import fit_probe
from selfrag.training.listwise import choice_loss
from selfrag.training.setup import TrainingSetup
from selfrag.training.trainer import TrainingPlan, fit, plan_batches

KL_TOKENS = 32  # the KL penalty is over the base model's likeliest tokens, and the reflection tokens
GATES_PER_GROUP = 12
PROBE_GROUPS = 400
# The logit that the reflection tokens' rows share, below the mean: they must never compete with a word.
SUPPRESSION = 20.0
ROW_STEP = 0.1  # the rows' learning rate, as a share of LoRA's


@dataclass(frozen=True)
class ReflectionReport:
    """``text_kept`` is the percentage of text positions at which the base model's likeliest token still is."""

    family: str
    format: str
    examples: int
    steps: int
    parameters: int
    first_loss: float
    last_loss: float
    text_kept: float


@dataclass(frozen=True)
class _Group:
    """Examples that are computed together, as they share their prompt's start. Positions are (example, token)."""

    number: int
    examples: Sequence[TokenizedExample]
    positions: Sequence[tuple[int, int]]
    label_positions: Sequence[int]  # each label's index in ``positions``
    labels: Sequence[int]  # in ``tokens.ALL_TOKENS``
    allowed: Sequence[Sequence[bool]]


@dataclass(frozen=True)
class _BaseOutput:
    """The base model's final states at a group's positions, its likeliest tokens there, and each label's prior."""

    states: torch.Tensor
    top_ids: torch.Tensor
    top_logits: torch.Tensor
    priors: torch.Tensor


def train_reflection(
    rows: Sequence[Annotated], settings: Settings, folder: Path, distributed: DistributedState | None = None
) -> ReflectionReport:
    """Write the adapter, the reflection tokens' rows and the prompts into ``folder``."""
    config, setup = settings.reflection, TrainingSetup(settings, distributed or DistributedState())
    limits = settings.generator.max_tokens, settings.decoding.max_new_tokens
    backbone = Backbone.load(settings.generator.model, setup.first_device, *limits, weights=setup.weights)
    backbone.chat = ChatPrompts.for_answers(settings.answer)
    torch.manual_seed(settings.seed)
    adapter = GeneratorAdapter(backbone, settings.generator, top_layers=config.layers)
    parameters = setup.prepare(adapter, backbone.model)
    if not (groups := _groups(rows, backbone.layout)):
        raise DataError("There is no answer to learn reflection from. Add documents, or training questions.")
    model = _Model(backbone, adapter, FinalStates(backbone, adapter, config.layers, padded=setup.wraps_blocks))
    with setup.autocast():
        model.start_from_probe(groups[:: -(-len(groups) // PROBE_GROUPS)])
    schedule = Lora(epochs=config.epochs, batch_size=config.batch_size, min_steps=0)
    scale = fmean(len(group.labels) for group in groups) * config.batch_size
    plan = TrainingPlan(
        plan_batches(groups, lambda _: 0, schedule, settings.seed),
        lambda part: model.loss(part, config.kl_weight, settings.listwise.weight) / scale,
        config.learning_rate,
        "training the generator",
    )
    losses = fit(parameters, plan, setup, folder)
    with setup.autocast():
        text_kept = model.text_kept(groups[:: -(-len(groups) // 16)])
    if setup.distributed.is_main_process:
        adapter.save(folder, settings.generator.model)
    # Groups differ far more than training changes them, so only whole epochs compare.
    steps, size = max(len(losses) // max(config.epochs, 2), 1), sum(parameter.numel() for parameter in parameters)
    first, last = fmean(losses[:steps]), fmean(losses[-steps:])
    return ReflectionReport("decoder-only", "chat", len(rows), len(losses), size, first, last, text_kept)


def _groups(rows: Sequence[Annotated], layout: Any) -> list[_Group]:
    """A question's candidates form a group. So do a dozen rows of the gate, which share only the system message."""
    gates = [row for row in rows if not row.steps[0].passage]
    parts: dict[Any, list[Annotated]] = {}
    for row in rows:
        if row.steps[0].passage:
            parts.setdefault(row.instruction, []).append(row)
    count = -(-len(gates) // GATES_PER_GROUP)
    together = [*parts.values(), *(gates[start::count] for start in range(count))]
    examples = [
        [replace(e, listing=row.listing) for row in part for e in layout.tokenize(row, 1.0)] for part in together
    ]
    return [_group(number, part) for number, part in enumerate(examples)]


def _group(number: int, examples: Sequence[TokenizedExample]) -> _Group:
    positions = [(row, at) for row, each in enumerate(examples) for at, weight in enumerate(each.weights) if weight]
    targets = [(row, target) for row, each in enumerate(examples) for target in each.restricted]
    return _Group(
        number,
        examples,
        positions,
        [positions.index((row, target.position)) for row, target in targets],
        [tokens.ALL_TOKENS.index(target.token) for _, target in targets],
        [[name in target.allowed for name in tokens.ALL_TOKENS] for _, target in targets],
    )


class _Model:
    """The adapted model's logits, from its final states. Only the base model's pass needs the whole LM head."""

    def __init__(self, backbone: Backbone, adapter: GeneratorAdapter, states: FinalStates) -> None:
        layout = cast(ChatFormat, backbone.layout)
        self._adapter, self._states, self._refusal = adapter, states, layout.refusal_id
        self._head, self._reflection_ids = backbone.model.get_output_embeddings(), backbone.token_ids
        config = backbone.model.config.get_text_config()
        # What follows the LM head: Granite and Cohere scale its logits, and Gemma bounds them.
        self._scale = (getattr(config, "logit_scale", None) or 1) / getattr(config, "logits_scaling", 1)
        self._cap: float | None = getattr(config, "final_logit_softcapping", None)
        self._base: dict[int, _BaseOutput] = {}

    @torch.no_grad()
    @flush_denormals()
    def start_from_probe(self, groups: Sequence[_Group]) -> None:
        outputs = [self._base_output(group) for group in track(groups, "reading the answers")]
        pairs = list(zip(groups, outputs, strict=True))
        states = self._scale * torch.cat([output.states[list(group.label_positions)] for group, output in pairs])
        priors = torch.cat([output.priors for output in outputs])
        labels = torch.tensor([label for group in groups for label in group.labels], device=states.device)
        folds = labels.new_tensor([group.number for group in groups for _ in group.labels])
        mean = self._scale * torch.cat([output.states for output in outputs]).mean(0)
        rows = (self._head.weight.float().mean(0) - SUPPRESSION * mean / mean.dot(mean)).repeat(
            len(tokens.ALL_TOKENS), 1
        )
        gain = float((rows[0] @ mean / self._cap).clamp(-2, 2).cosh() ** 2) if self._cap else 1.0  # undoes its slope
        for names in tokens.GROUPS.values():
            columns = labels.new_tensor([tokens.ALL_TOKENS.index(name) for name in names])
            if (mine := torch.isin(labels, columns)).any():
                classes = (labels[mine, None] == columns).int().argmax(1)
                rows[columns] += gain * fit_probe(states[mine], classes, priors[mine][:, columns], folds[mine])
        self._adapter.start_output_rows(rows, ROW_STEP)

    def loss(self, groups: Sequence[_Group], kl_weight: float, listwise: float) -> torch.Tensor:
        """Cross-entropy, the listwise loss and the KL penalty, whose mean over positions counts once for a label."""
        outputs = self._base_outputs(groups)
        total = torch.zeros((), device=self._head.weight.device)
        for group, base, states in zip(groups, outputs, self._states.adapted(groups), strict=True):
            words, reflection = self._logits(base, states)
            allowed = torch.tensor(group.allowed, device=total.device)
            logits = (reflection[list(group.label_positions)] + base.priors).where(allowed, -torch.inf)
            total = total + cross_entropy(logits, torch.tensor(group.labels, device=total.device), reduction="sum")
            total = total + listwise * choice_loss(group.examples, logits)
            adapted = torch.cat([words, reflection], 1).log_softmax(1)[:, : words.shape[1]]
            divergence = kl_div(
                adapted, self._capped(base.top_logits).log_softmax(1), reduction="batchmean", log_target=True
            )
            total = total + kl_weight * len(group.labels) * divergence
        return total

    @torch.no_grad()
    def text_kept(self, groups: Sequence[_Group]) -> float:
        kept = []
        for group in groups:
            logits = self._logits(self._base_output(group), self._states.adapted([group])[0])
            kept.append(torch.cat(logits, 1).argmax(1) == 0)
        return 100 * float(torch.cat(kept).float().mean())

    def _logits(self, base: _BaseOutput, states: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Those of the base model's likeliest tokens, and those of the reflection tokens."""
        with torch.autocast(states.device.type, enabled=False):
            change = torch.einsum("pd,pkd->pk", states - base.states, self._head.weight[base.top_ids].float())
            reflection = self._scale * states @ self._adapter.output_rows().T
            return self._capped(base.top_logits + self._scale * change), self._capped(reflection)

    def _capped(self, logits: torch.Tensor) -> torch.Tensor:
        return self._cap * (logits / self._cap).tanh() if self._cap else logits

    def _base_output(self, group: _Group) -> _BaseOutput:
        return self._base_outputs([group])[0]

    @torch.no_grad()
    def _base_outputs(self, groups: Sequence[_Group]) -> list[_BaseOutput]:
        if all(group.number in self._base for group in groups):
            return [self._base[group.number] for group in groups]
        outputs = list(map(self._read, groups, self._states.base(groups)))
        if self._states.keeps(groups):
            self._base.update({group.number: output for group, output in zip(groups, outputs, strict=True)})
        return outputs

    def _read(self, group: _Group, states: torch.Tensor) -> _BaseOutput:
        logits = self._scale * self._head(states.to(self._head.weight.dtype)).float()
        logits[:, self._reflection_ids] = -torch.inf
        top = logits.topk(KL_TOKENS)
        priors = logits.new_zeros(len(group.labels), len(tokens.ALL_TOKENS))
        columns = [tokens.ALL_TOKENS.index(name) for name in tokens.GROUPS["relevance"]]
        for row, (at, label) in enumerate(zip(group.label_positions, group.labels, strict=True)):
            if label in columns:
                refusing = float(self._capped(logits[at]).log_softmax(0)[self._refusal])
                priors[row, columns] = priors.new_tensor(refusal_prior(refusing))
        return _BaseOutput(states, top.indices, top.values, priors)
