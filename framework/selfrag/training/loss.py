"""The generator's training loss. The LM head is the widest layer, so it runs on the labelled positions only."""

from collections.abc import Sequence
from typing import Any

import torch
from torch.nn.functional import cross_entropy
from transformers.modeling_outputs import BaseModelOutput

from selfrag import tokens
from selfrag.models.backbone import Backbone
from selfrag.models.batching import pad
from selfrag.models.packed_forward import CrossAttentionKV, PackedModel, PackedSequence, packed_network
from selfrag.models.prompt_format import TokenizedExample
from selfrag.training.listwise import choice_loss

# Examples with the same prompt and passage, which are then computed once.
ExampleGroup = Sequence[TokenizedExample]
# An example's row in the batch, and the position in its target whose token is to be predicted.
LabelIndex = tuple[int, int]


def batch_loss(
    backbone: Backbone,
    groups: Sequence[ExampleGroup],
    reflection_weight: float,
    *,
    padded: bool = False,
    listwise: float = 0.0,
) -> torch.Tensor:
    """Weighted cross-entropy, the restricted softmax, the unlikelihood penalty, and the listwise loss by its weight.

    A list's candidates must all be in ``groups``. Sequences are packed where the model allows it. ``padded``
    forces the model's own forward pass.
    """
    examples = [example for group in groups for example in group]
    weighted = [
        (row, position) for row, each in enumerate(examples) for position, weight in enumerate(each.weights) if weight
    ]
    restricted = [(row, target) for row, example in enumerate(examples) for target in example.restricted]
    penalized = [(row, position) for row, example in enumerate(examples) for position in example.penalized]
    labelled = weighted + [(row, target.position) for row, target in restricted] + penalized
    network = None if padded else packed_network(backbone.model)
    logits = _packed_logits(network, groups, labelled) if network else _padded_logits(backbone, groups, labelled)
    weighted_logits, restricted_logits, penalized_logits = logits.split(
        [len(weighted), len(restricted), len(penalized)]
    )
    labels = logits.new_tensor([examples[row].target[position] for row, position in weighted], dtype=torch.long)
    weights = logits.new_tensor([examples[row].weights[position] for row, position in weighted])
    loss = (cross_entropy(weighted_logits, labels, reduction="none") * weights).sum()
    if restricted:
        allowed = [[name in target.allowed for name in tokens.ALL_TOKENS] for _, target in restricted]
        mask = logits.new_tensor(allowed, dtype=torch.bool)
        masked = restricted_logits[:, backbone.token_ids].where(mask, -torch.inf)
        gold = labels.new_tensor([tokens.ALL_TOKENS.index(target.token) for _, target in restricted])
        shares = logits.new_tensor([target.weight for _, target in restricted])
        loss = loss + reflection_weight * (cross_entropy(masked, gold, reduction="none") * shares).sum()
        if listwise:
            loss = loss + listwise * choice_loss(examples, masked)
    if penalized:
        nll = cross_entropy(
            penalized_logits, labels.new_tensor([examples[r].target[p] for r, p in penalized]), reduction="none"
        )
        parts = zip(examples, nll.split([len(example.penalized) for example in examples]), strict=True)
        loss = loss + sum(example.penalty * (-part.sum()).exp() for example, part in parts if len(part))
    return loss


def _packed_logits(
    network: PackedModel, groups: Sequence[ExampleGroup], labelled: Sequence[LabelIndex]
) -> torch.Tensor:
    sequences, paths, start = list[PackedSequence](), list[list[int]](), 0
    for group, cross_kv in zip(groups, network.encode([group[0].source for group in groups]), strict=True):
        sequence, tree_paths = prefix_tree(group, cross_kv)
        paths += [[start + node for node in path] for path in tree_paths]
        sequences.append(sequence)
        start += len(sequence.ids)
    return network.logits(network.states(sequences)[[paths[row][position - 1] for row, position in labelled]])


def prefix_tree(group: ExampleGroup, cross_kv: CrossAttentionKV | None) -> tuple[PackedSequence, list[list[int]]]:
    """Merge the examples into a prefix tree, so that a shared prefix is computed once. Also returns each one's path."""
    nodes: dict[tuple[int, int, int], int] = {}
    paths: list[list[int]] = []
    for example in group:
        # The last token is an input only if a restricted label follows it.
        length = max([len(example.target) - 1, *(target.position for target in example.restricted)])
        paths.append(path := list[int]())
        for position, token in enumerate(example.target[:length]):
            path.append(nodes.setdefault((path[-1] if path else -1, position, token), len(nodes)))
    attention_mask = torch.zeros(len(nodes), len(nodes), dtype=torch.bool)
    for index in map(torch.tensor, paths):
        attention_mask[index[:, None], index] = True
    _, positions, ids = zip(*nodes, strict=True)
    return PackedSequence(ids, torch.tensor(positions), attention_mask.tril(), cross_kv), paths


def _padded_logits(backbone: Backbone, groups: Sequence[ExampleGroup], labelled: Sequence[LabelIndex]) -> torch.Tensor:
    """The model's own padded pass. It calls each block once, whatever the batch, as FSDP requires of every process."""
    ids, mask = pad([example.target for group in groups for example in group], backbone.model.device)
    inputs: dict[str, Any] = {"input_ids": ids, "attention_mask": mask}
    if backbone.has_encoder:
        owners = [owner for owner, group in enumerate(groups) for _ in group]
        sources, mask = pad([group[0].source for group in groups], backbone.model.device)
        states = backbone.model.get_encoder()(input_ids=sources, attention_mask=mask).last_hidden_state
        inputs = {
            "decoder_input_ids": ids,
            "encoder_outputs": BaseModelOutput(states[owners]),
            "attention_mask": mask[owners],
        }
    rows, positions = [row for row, _ in labelled], [position - 1 for _, position in labelled]
    head = backbone.model.get_output_embeddings()
    with head.register_forward_pre_hook(lambda _, arguments: arguments[0][rows, positions]):
        return backbone.model(**inputs, use_cache=False).logits.float()
