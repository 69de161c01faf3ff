"""Grouping items of similar length, so that little of a batch is padding."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import torch

from wl.runtime.progress import Advance

Item = TypeVar("Item")
Result = TypeVar("Result")


def group_by_size(sizes: Sequence[int], budget: int) -> list[list[int]]:
    """Groups of indices, largest items first, whose padded size is within `budget`."""
    groups: list[list[int]] = []
    for index in sorted(range(len(sizes)), key=lambda index: -sizes[index]):
        if groups and (len(groups[-1]) + 1) * sizes[groups[-1][0]] <= budget:
            groups[-1].append(index)
        else:
            groups.append([index])
    return groups


def map_batched(
    work: Callable[[list[Item]], Sequence[Result]],
    items: Sequence[Item],
    sizes: Sequence[int],
    budget: int,
    advance: Advance | None = None,
) -> list[Result]:
    """`work` applied to every item, in batches, with results in input order. A batch that does not fit is halved."""
    results: dict[int, Result] = {}
    pending = group_by_size(sizes, budget)
    while pending:
        group = pending.pop(0)
        try:
            results.update(zip(group, work([items[index] for index in group]), strict=True))
            if advance:
                advance(len(group))
        except torch.OutOfMemoryError:
            if len(group) == 1:
                raise
            pending += [group[: len(group) // 2], group[len(group) // 2 :]]
    return [results[index] for index in range(len(items))]
