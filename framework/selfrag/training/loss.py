"""The language-model loss of lessons. The output layer is the widest, so it sees the labelled places only."""

from collections.abc import Sequence
from typing import Any

import torch
from torch.nn.functional import cross_entropy

from selfrag import tokens
from selfrag.models.backbone import Backbone
from selfrag.models.batching import pad
from selfrag.models.packed_forward import Memory, Network, Piece, packed_network
from selfrag.models.prompt_format import TokenizedExample

# Lessons that read the same passage, which is then read once.
Example = Sequence[TokenizedExample]
# A lesson's number in the batch, and a place in its target whose token is to be predicted.
Spot = tuple[int, int]


def batch_loss(
    backbone: Backbone, examples: Sequence[Example], reflection_weight: float, *, padded: bool = False
) -> torch.Tensor:
    """The weighted sum of the examples' token losses."""
    lessons = [lesson for example in examples for lesson in example]
    written = [(row, place) for row, each in enumerate(lessons) for place, weight in enumerate(each.weights) if weight]
    choices = [(row, choice) for row, lesson in enumerate(lessons) for choice in lesson.choices]
    shunned = [(row, place) for row, lesson in enumerate(lessons) for place in lesson.shunned]
    spots = written + [(row, choice.place) for row, choice in choices] + shunned
    network = None if padded else packed_network(backbone.model)
    logits = _ragged_logits(network, examples, spots) if network else _padded_logits(backbone, examples, spots)
    of_words, of_choices, of_shunned = logits.split([len(written), len(choices), len(shunned)])
    labels = logits.new_tensor([lessons[row].target[place] for row, place in written], dtype=torch.long)
    weights = logits.new_tensor([lessons[row].weights[place] for row, place in written])
    loss = (cross_entropy(of_words, labels, reduction="none") * weights).sum()
    if choices:
        rivals = [[name in choice.rivals for name in tokens.ALL_TOKENS] for _, choice in choices]
        among = of_choices[:, backbone.token_ids].where(logits.new_tensor(rivals, dtype=torch.bool), -torch.inf)
        wanted = labels.new_tensor([tokens.ALL_TOKENS.index(choice.token) for _, choice in choices])
        loss = loss + reflection_weight * cross_entropy(among, wanted, reduction="sum")
    if shunned:
        surprises = cross_entropy(
            of_shunned, labels.new_tensor([lessons[r].target[p] for r, p in shunned]), reduction="none"
        )
        parts = zip(lessons, surprises.split([len(lesson.shunned) for lesson in lessons]), strict=True)
        loss = loss + sum(lesson.penalty * (-part.sum()).exp() for lesson, part in parts if len(part))
    return loss


def _ragged_logits(network: Network, examples: Sequence[Example], spots: Sequence[Spot]) -> torch.Tensor:
    pieces, paths, start = list[Piece](), list[list[int]](), 0
    for example, memory in zip(examples, network.read([example[0].source for example in examples]), strict=True):
        piece, own = _tree(example, memory)
        paths += [[start + node for node in path] for path in own]
        pieces.append(piece)
        start += len(piece.ids)
    return network.logits(network.states(pieces)[[paths[row][place - 1] for row, place in spots]])


def _tree(example: Example, memory: Memory | None) -> tuple[Piece, list[list[int]]]:
    """The lessons as one tree of tokens, in which a common opening stands once, and each lesson's path through it."""
    nodes: dict[tuple[int, int, int], int] = {}
    paths: list[list[int]] = []
    for lesson in example:
        # The last token is read only if a choice follows it.
        read = max([len(lesson.target) - 1, *(choice.place for choice in lesson.choices)])
        paths.append(path := list[int]())
        for place, token in enumerate(lesson.target[:read]):
            path.append(nodes.setdefault((path[-1] if path else -1, place, token), len(nodes)))
    sees = torch.zeros(len(nodes), len(nodes), dtype=torch.bool)
    for index in map(torch.tensor, paths):
        sees[index[:, None], index] = True
    _, places, ids = zip(*nodes, strict=True)
    return Piece(ids, torch.tensor(places), sees.tril(), memory), paths


def _padded_logits(backbone: Backbone, examples: Sequence[Example], spots: Sequence[Spot]) -> torch.Tensor:
    """One call of each block, whatever the batch: processes that share the weights must keep in step."""
    ids, mask = pad([lesson.target for example in examples for lesson in example], backbone.model.device)
    inputs: dict[str, Any] = {"input_ids": ids, "attention_mask": mask}
    if backbone.has_encoder:
        owners = [owner for owner, example in enumerate(examples) for _ in example]
        sources, mask = pad([example[0].source for example in examples], backbone.model.device)
        states = backbone.model.get_encoder()(input_ids=sources, attention_mask=mask).last_hidden_state
        inputs = {"decoder_input_ids": ids, "encoder_outputs": (states[owners],), "attention_mask": mask[owners]}
    rows, places = [row for row, _ in spots], [place - 1 for _, place in spots]
    head = backbone.model.get_output_embeddings()
    with head.register_forward_pre_hook(lambda _, arguments: arguments[0][rows, places]):
        return backbone.model(**inputs, use_cache=False).logits.float()
