"""Grouping items of similar length, so that little of a batch is padding."""

from bisect import bisect_left
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor

from wl.runtime.hardware import HOST, best_device, is_out_of_memory
from wl.runtime.progress import Advance

LOADERS = 8  # threads that feed an accelerator


def group_by_size(sizes: Sequence[int], budget: int) -> list[list[int]]:
    """Groups of indices, largest items first, whose padded size is within `budget`."""
    groups: list[list[int]] = []
    for index in sorted(range(len(sizes)), key=lambda index: -sizes[index]):
        if groups and (len(groups[-1]) + 1) * sizes[groups[-1][0]] <= budget:
            groups[-1].append(index)
        else:
            groups.append([index])
    return groups


def even_groups(sizes: Sequence[int], budget: int) -> list[list[int]]:
    """As few as `group_by_size` makes, but under the least budget that allows, so that none is a wasteful remnant."""
    count = len(group_by_size(sizes, budget))
    least = bisect_left(range(budget), True, key=lambda smaller: len(group_by_size(sizes, smaller)) <= count)
    return group_by_size(sizes, least)


def map_batched[Item, Result](
    work: Callable[[list[Item]], Sequence[Result]],
    items: Sequence[Item],
    sizes: Sequence[int],
    budget: int,
    advance: Advance | None = None,
    load: Callable[[Item], Item] | None = None,
) -> list[Result]:
    """`work` applied to every item, in batches, with results in input order. `load` readies each item beforehand."""
    groups = group_by_size(sizes, budget)
    batches = ([items[index] for index in group] for group in groups)
    results: dict[int, Result] = {}
    for group, batch in zip(groups, prefetched(load, batches) if load else batches, strict=True):
        results.update(zip(group, _halved_until_it_fits(work, batch), strict=True))
        if advance:
            advance(len(group))
    return [results[index] for index in range(len(items))]


def prefetched[Item, Result](
    load: Callable[[Item], Result], batches: Iterable[Sequence[Item]]
) -> Generator[list[Result]]:
    """Each batch's items, loaded while an accelerator works on the batch before. A CPU has no idle core for that."""
    if best_device() == HOST:
        yield from (list(map(load, batch)) for batch in batches)
        return
    with ThreadPoolExecutor(LOADERS) as loaders:
        coming = None
        for batch in batches:
            ready, coming = coming, loaders.map(load, batch)
            if ready is not None:
                yield list(ready)
        if coming is not None:
            yield list(coming)


def _halved_until_it_fits[Item, Result](
    work: Callable[[list[Item]], Sequence[Result]], batch: list[Item]
) -> list[Result]:
    try:
        return list(work(batch))
    except RuntimeError as error:
        if len(batch) == 1 or not is_out_of_memory(error):
            raise
    # Out here, the error no longer holds the failed batch's tensors.
    middle = len(batch) // 2
    return _halved_until_it_fits(work, batch[:middle]) + _halved_until_it_fits(work, batch[middle:])
