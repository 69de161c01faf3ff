"""The rule that compares transcripts of different lengths."""

from itertools import accumulate

import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from wl.asr.length import cut_short, extended_runs, last_tokens, new_tokens

WHOLE = list(range(40))
SURE, UNSURE = -0.02, -1.5  # of the end token


def test_a_likelier_transcript_that_stops_early_is_cut_short_however_hard_the_audio():
    for difficulty in (0.1, 1, 10):
        assert cut_short([-3 * difficulty, -5 * difficulty], [WHOLE[:8], WHOLE]) == [True, False]


def test_a_slightly_longer_or_far_less_likely_transcript_proves_nothing():
    assert cut_short([-3, -3.1], [WHOLE[:8], WHOLE[:11]]) == [False, False]
    assert cut_short([-3, -50], [WHOLE[:8], WHOLE], [UNSURE, SURE]) == [False, False]


def test_a_loop_is_cut_short_by_the_speech_that_it_replaces():
    assert cut_short([-10, -25], [WHOLE[:3] + [7, 8] * 40, WHOLE], [UNSURE, SURE]) == [True, False]


def test_a_repetition_wins_only_with_a_fair_chance_and_a_sure_end():
    def once_is_cut_short(logprob, end):
        return cut_short([-1.3, logprob], [WHOLE[:8], WHOLE[:8] * 4], [-0.5, end])[0]

    assert once_is_cut_short(-2.7, SURE)
    assert not once_is_cut_short(-2.7, UNSURE)
    assert not once_is_cut_short(-9, SURE)


def test_a_hard_last_clause_is_kept_when_whisper_doubts_the_end_before_it():
    assert cut_short([-7, -8], [WHOLE[:21], WHOLE[:28]], [UNSURE, SURE]) == [True, False]
    assert cut_short([-8, -14], [WHOLE[:24], WHOLE[:36]], [UNSURE, SURE]) == [True, False]
    assert cut_short([-7, -8], [WHOLE[:21], WHOLE[:28]], [SURE, SURE]) == [False, False]


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.floats(-99, 0), st.lists(st.integers(0, 3), max_size=30), st.floats(-1, 0)), min_size=1))
def test_some_transcript_always_remains(pool):
    assert not all(cut_short(*zip(*pool, strict=True)))


@settings(derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 2), max_size=30))
def test_the_search_counts_new_tokens_as_the_ranking_does(tokens):
    runs = torch.stack(list(accumulate(torch.tensor(tokens), extended_runs, initial=torch.tensor(0))))
    assert len(runs.unique()) == new_tokens(tokens)
    assert last_tokens(runs).tolist() == [-1, *tokens]
