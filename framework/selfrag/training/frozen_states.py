"""Final hidden states of a model whose lower layers are frozen. On a CPU those layers run once, whatever the epochs."""

from collections.abc import Sequence
from typing import Any, Protocol

import torch

from selfrag.models.adapter import GeneratorAdapter
from selfrag.models.backbone import Backbone
from selfrag.models.batching import pad
from selfrag.models.packed_forward import PackedDecoder, packed_network
from selfrag.models.prompt_format import TokenizedExample
from selfrag.training.loss import prefix_tree

CACHED_BYTES = 2**30


class Group(Protocol):
    """``positions`` are (example, token) pairs. Each asks for the state that predicts that token."""

    @property
    def number(self) -> int: ...

    @property
    def examples(self) -> Sequence[TokenizedExample]: ...

    @property
    def positions(self) -> Sequence[tuple[int, int]]: ...


class FinalStates:
    """``top_layers`` have adapters; 0 means all. ``padded`` forces the model's own forward pass."""

    def __init__(self, backbone: Backbone, adapter: GeneratorAdapter, top_layers: int, *, padded: bool) -> None:
        self._model, self._adapter = backbone.model, adapter
        network = None if padded else packed_network(backbone.model)
        self._network = network if isinstance(network, PackedDecoder) else None
        layers = backbone.model.config.get_text_config().num_hidden_layers
        self._first_adapted = max(layers - top_layers, 0) if top_layers else 0
        self._lower: dict[int, torch.Tensor] = {}

    def base(self, groups: Sequence[Group]) -> list[torch.Tensor]:
        with self._adapter.disabled():
            return self.adapted(groups)

    def adapted(self, groups: Sequence[Group]) -> list[torch.Tensor]:
        """A float32 matrix for each group, with a row for each of its positions."""
        if self._network:
            return [self._packed(self._network, group) for group in groups]
        return self._padded(groups)

    def keeps(self, groups: Sequence[Group]) -> bool:
        """Whether these groups' lower states are cached. Under FSDP none is, so all processes make the same passes."""
        return all(group.number in self._lower for group in groups)

    def _packed(self, network: PackedDecoder, group: Group) -> torch.Tensor:
        sequence, paths = prefix_tree(group.examples, None)
        if (lower := self._lower.get(group.number)) is None:
            with torch.no_grad():
                lower = network.through(network.embed([sequence]), [sequence], slice(self._first_adapted))
            if sum(states.nbytes for states in self._lower.values()) < CACHED_BYTES:
                self._lower[group.number] = lower
        states = network.through(lower, [sequence], slice(self._first_adapted, None))
        return network.norm(states[[paths[row][at - 1] for row, at in group.positions]]).float()

    def _padded(self, groups: Sequence[Group]) -> list[torch.Tensor]:
        """One pass for all groups, as FSDP requires of every process."""
        ids, mask = pad([example.target for group in groups for example in group.examples], self._model.device)
        rows, columns, first = list[int](), list[int](), 0
        for group in groups:
            rows += [first + row for row, _ in group.positions]
            columns += [at - 1 for _, at in group.positions]
            first += len(group.examples)
        captured = []

        def capture(_: Any, arguments: tuple[torch.Tensor]) -> torch.Tensor:
            captured.append(arguments[0][rows, columns])
            return arguments[0][:1, :1]  # the LM head's own output is not needed

        with self._model.get_output_embeddings().register_forward_pre_hook(capture):
            self._model(input_ids=ids, attention_mask=mask, use_cache=False)
        return list(captured[0].float().split([len(group.positions) for group in groups]))
