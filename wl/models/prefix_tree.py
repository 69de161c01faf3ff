"""Several continuations of one prompt, laid out so that each shared token is computed once.

Training, scoring with the LLM and scoring with Whisper's decoder all use this layout.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

Tokens = Sequence[int]


class Branches(NamedTuple):
    prompt: Tokens
    continuations: Sequence[Tokens]  # each with its end token

    @property
    def size(self) -> int:
        """The number of tokens that the model will be fed."""
        prefixes = {tuple(tokens[:length]) for tokens in self.continuations for length in range(1, len(tokens))}
        return len(self.prompt) + len(prefixes)


@dataclass(frozen=True)
class PrefixTree:
    tokens: Tensor  # [batch, nodes]
    positions: Tensor  # [batch, nodes]
    visible: Tensor  # [batch, 1, nodes, nodes]: a node sees itself and its ancestors
    predictors: Tensor  # [predictors]: the flat indices of the nodes whose logits are needed
    steps: Tensor  # [3, continuation tokens]: the predictor, the token and the continuation it belongs to
    counts: list[int]  # continuations in each row

    @classmethod
    def build(cls, batch: Sequence[Branches], device: torch.device) -> PrefixTree:
        width = max(branches.size for branches in batch)
        layouts = []
        predictors: dict[int, int] = {}
        steps: list[tuple[int, int, int]] = []
        first_owner = 0
        for row, (prompt, continuations) in enumerate(batch):
            nodes, paths = _lay_out(prompt, continuations)
            layouts.append(nodes + [[0, 0, node] for node in range(len(nodes), width)])
            for owner, (tokens, path) in enumerate(zip(continuations, paths, strict=True), first_owner):
                for token, node in zip(tokens, path, strict=True):
                    steps.append((predictors.setdefault(row * width + node, len(predictors)), token, owner))
            first_owner += len(continuations)
        node_tokens, positions, last_descendants = torch.tensor(layouts, device=device).unbind(-1)
        index = torch.arange(width, device=device)
        visible = (index <= index[:, None]) & (index[:, None] <= last_descendants[:, None, :])
        return cls(
            node_tokens,
            positions,
            visible[:, None],
            torch.tensor(list(predictors), device=device),
            torch.tensor(steps, device=device).T,
            [len(branches.continuations) for branches in batch],
        )

    def predicting(self, hidden: Tensor) -> Tensor:
        """[batch, nodes, width] -> [predictors, width]"""
        return hidden.flatten(0, 1)[self.predictors]

    def logprobs(self, logits: Tensor) -> Tensor:
        """[predictors, vocabulary] -> [continuations]: the summed log-probability of each."""
        predictor, token, owner = self.steps
        each = logits.log_softmax(-1, dtype=torch.float32)[predictor, token]
        return each.new_zeros(sum(self.counts)).index_add(0, owner, each)

    def by_row(self, logprobs: Tensor) -> list[list[float]]:
        return [row.tolist() for row in logprobs.cpu().split(self.counts)]


def _lay_out(prompt: Tokens, continuations: Sequence[Tokens]) -> tuple[list[list[int]], list[list[int]]]:
    """Nodes as [token, position, last descendant], and for each continuation the nodes that predict its tokens."""
    nodes = [[token, position, 0] for position, token in enumerate(prompt)]
    children: dict[tuple[int, int], int] = {}
    paths = [[len(prompt) - 1] for _ in continuations]
    # In sorted order the nodes come depth first, so a node's descendants are one unbroken run after it.
    for tokens, path in sorted(zip(map(list, continuations), paths, strict=True)):
        for position, token in enumerate(tokens[:-1], len(prompt)):
            path.append(children.setdefault((path[-1], token), len(nodes)))
            if path[-1] == len(nodes):
                nodes.append([token, position, 0])
        for node in path:
            nodes[node][2] = max(nodes[node][2], path[-1])
    for shared in nodes[: len(prompt)]:
        shared[2] = len(nodes) - 1
    return nodes, paths
