"""Steering beam search toward hotwords, by a trie of their tokens.

Whisper charges much for a rare word just because it is rare. A prefix that follows the trie gets part of that cost
back, and loses it again if the word is not completed. It never gets more than it paid, so scores stay negative, and
repeating a hotword earns nothing.
"""

import math
from collections.abc import Collection
from typing import NamedTuple

import torch
from torch import Tensor

from wl.asr.checkpoint import Whisper
from wl.scoring.units import has_unspaced

REFUND_A_TOKEN = 3.0  # the most, in log-probability
REFUND_SHARE = 0.8  # of what the word has cost, at most
LIKELY_TOKENS, FOLLOWED_TOKENS = 16, 2  # tried after each prefix: Whisper's best, and its best of those in the trie
ROOT = 0
UNFINISHED, NEEDS_A_BREAK, WHOLE = range(3)  # `Ann` is no hotword in `Anna`, but Chinese has no breaks to wait for


class Trie(NamedTuple):
    """Its nodes are numbered as the sorted edges that lead to them, so a node's children are neighbours."""

    edges: Tensor  # [nodes]: the parent times the size of the vocabulary, plus the token
    depths: Tensor  # [nodes]
    endings: Tensor  # [nodes]
    is_break: Tensor  # [vocabulary]: whether a token begins with something other than a letter or digit
    most_children: int  # of a node below the root
    end: int
    refund: float

    @classmethod
    def of(cls, whisper: Whisper, hotwords: Collection[str]) -> Trie:
        paths = {
            tuple(whisper.tokenizer.encode(form, add_special_tokens=False).ids): ending
            for hotword in hotwords
            for ending in [WHOLE if has_unspaced(hotword[-1]) else NEEDS_A_BREAK]
            for form in _written_forms(hotword)
        }
        prefixes = sorted({path[:end] for path in paths for end in range(len(path) + 1)}, key=lambda p: (len(p), p))
        nodes = {prefix: node for node, prefix in enumerate(prefixes)}
        edges = [-1] + [nodes[prefix[:-1]] * whisper.vocabulary_size + prefix[-1] for prefix in prefixes[1:]]
        columns = torch.tensor(
            [edges, list(map(len, prefixes)), [paths.get(prefix, UNFINISHED) for prefix in prefixes]]
        )
        children = (columns[0, 1:] // whisper.vocabulary_size).bincount(minlength=2)[1:]
        breaks = [
            piece.startswith("Ġ") or (piece[:1].isascii() and not piece[:1].isalnum()) for piece in whisper.pieces
        ]
        is_break = torch.tensor(breaks + [True] * (whisper.vocabulary_size - whisper.end), device=whisper.model.device)
        edges_there, depths, endings = columns.to(is_break.device)
        most_children = max(FOLLOWED_TOKENS, int(children.max()))
        return cls(edges_there, depths, endings, is_break, most_children, whisper.end, REFUND_A_TOKEN)

    def child(self, nodes: Tensor, tokens: Tensor) -> Tensor:
        """The root where there is none."""
        wanted = nodes * len(self.is_break) + tokens
        found = torch.searchsorted(self.edges, wanted).clamp(max=len(self.edges) - 1)
        return found.where(self.edges[found] == wanted, ROOT)

    def likeliest_children(self, nodes: Tensor, logprobs: Tensor) -> Tensor:
        """Their tokens, [batch, width, FOLLOWED_TOKENS]. Where a node has too few, other tokens fill in."""
        first = torch.searchsorted(self.edges, nodes * len(self.is_break))
        edges = self.edges[
            (first + torch.arange(self.most_children, device=nodes.device)).clamp(max=len(self.edges) - 1)
        ]
        tokens = edges % len(self.is_break)
        chances = logprobs.gather(-1, tokens).masked_fill(edges // len(self.is_break) != nodes, -math.inf)
        return tokens.gather(-1, chances.topk(FOLLOWED_TOKENS).indices)


class Progress(NamedTuple):
    """Of each prefix through the trie."""

    nodes: Tensor
    paid: Tensor  # for the tokens since the root
    pending: Tensor  # the refund that is in its score, and is not yet sure


class Biasing:
    """For one batch's beams."""

    def __init__(self, trie: Trie, batch: int) -> None:
        self.trie, nothing = trie, torch.zeros(batch, 1, 1, device=trie.edges.device)
        self.progress = self.offered = Progress(nothing.long(), nothing, nothing)  # [batch, width, 1 or candidates]

    def candidates(self, logprobs: Tensor, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """Whisper's likeliest `tokens` [batch, width, count], with those that go on in the trie, and all their scores.

        The end token's score is changed in `logprobs` itself.
        """
        trie, (nodes, paid, pending) = self.trie, self.progress
        tokens = torch.cat([tokens, trie.likeliest_children(nodes, logprobs)], -1)
        costs = -logprobs.gather(-1, tokens).float()
        onward = trie.child(nodes, tokens)
        goes_on, ending = (onward != ROOT) & (nodes != ROOT), trie.endings[nodes]
        is_earned = ~goes_on & ((ending == WHOLE) | ((ending == NEEDS_A_BREAK) & trie.is_break[tokens]))
        onward = onward.where(goes_on, trie.child(torch.zeros_like(nodes), tokens))
        paid = costs.nan_to_num(posinf=0) + paid * goes_on
        refund = torch.minimum(trie.refund * trie.depths[onward], REFUND_SHARE * paid)
        self.offered = Progress(onward, paid, refund)
        logprobs[..., trie.end] -= (pending * (ending == UNFINISHED))[..., 0]
        return refund - pending * ~is_earned - costs, tokens

    def choose(self, chosen: Tensor) -> None:
        """[batch, new width]: indices among each clip's candidates."""
        self.progress = Progress(*(each.flatten(1).gather(1, chosen)[..., None] for each in self.offered))

    def keep(self, clips: Tensor) -> None:
        self.progress = Progress(*(each[clips] for each in self.progress))


def _written_forms(hotword: str) -> set[str]:
    """Whisper chooses the case, and the list's spelling is put back afterwards."""
    cases = {hotword, hotword.lower(), hotword.title(), hotword[0].upper() + hotword[1:]}
    return {f" {form}" for form in cases} | (cases if has_unspaced(hotword[0]) else set())
