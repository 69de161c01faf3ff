"""The figures of a report, their uncertainty, and means over several sets."""

import numpy as np
import pytest
from pytest import approx

from wl.schema.errors import WlError
from wl.schema.rows import Hypothesis, Row
from wl.scoring.report import evaluate
from wl.scoring.suite import Suite
from wl.scoring.tables import markdown
from wl.scoring.uncertainty import Resampler
from wl.scoring.utterance import SYSTEMS


def row(text, *hypotheses, **fields):
    return Row(id=fields.pop("id", "u"), text=text, hypotheses=tuple(map(Hypothesis, hypotheses)), **fields)


def speaking(speakers, each=20):
    """Speaker n gets n + 1 of ten words wrong every time, and correction mends one."""
    return [
        row("a " * 10, "x " * (n + 1) + "a " * (9 - n), corrected="x " * n + "a " * (10 - n), speaker=speaker)
        for n, speaker in enumerate(speakers)
        for _ in range(each)
    ]


@pytest.mark.parametrize(
    ("pairs", "normalizer", "wer", "words"),
    [
        ([("a", "x"), ("a b c d e f g h i", "a b c d e f g h i")], "basic", 10, 10),
        ([("a b", "a b"), ("", "x")], "basic", 50, 2),
        ([("a\tb", "a b")], "none", 0, 2),
        ([("Hello, world.", "hello world")], "none", 100, 2),
        ([("Hello, world.", "hello world")], "basic", 0, 2),
        ([("flight 12", "flight 99")], "basic", 50, 2),
        ([("UH RED T-SHIRT <PERIOD>", "red t shirt")], "gigaspeech", 0, 3),
        ([("john's t-shirt", "Johns Tshirt.")], "paper", 0, 2),
        pytest.param([("gate forty two", "gate 42")], "whisper", 0, 2, marks=pytest.mark.pretrained),
    ],
)
def test_wer_pools_errors_over_normalised_words(pairs, normalizer, wer, words):
    report = evaluate([row(*pair) for pair in pairs], normalizer)
    assert (report.systems["first_pass"].wer, report.words) == (wer, words)


def test_every_figure_on_a_small_set():
    report = evaluate(
        [
            row("a b c d", "a x c d e", "a x c d", "a x c", corrected="a b c d"),
            row("e f", "E f.", corrected="e"),
            row("g h i j", "g j", "x", "g h j", corrected="g h i j"),
        ]
    )
    first, corrected = report.systems["first_pass"], report.systems["corrected"]
    assert (first.wer, first.substitutions, first.deletions, first.insertions) == (40, 1, 2, 1)
    assert (first.raw_wer, first.cer, first.match_rate) == approx((60, 100 * 7 / 17, 100 / 3))
    assert (corrected.vs_first_pass.change, corrected.vs_first_pass.helped, corrected.vs_first_pass.harmed) == (
        -30,
        2,
        1,
    )
    assert report.oracle_by_length == [40, 30, 20]
    assert report.werr == {"vs_first_pass": 75, "vs_oracle": 50, "vs_best_untrained": 75}


def test_the_raw_oracle_makes_its_own_choice():
    oracle = evaluate([row("A b c", "a B C", "A b x")]).systems["oracle"]
    assert (oracle.errors, oracle.raw_errors) == (0, 1)


def test_systems_appear_only_when_rows_have_them():
    assert list(evaluate([row("a", "b")]).systems) == ["first_pass", "oracle"]
    assert list(evaluate([row("a", corrected="b")]).systems) == ["corrected"]
    parts = {"decoder": "a b x x", "llm": "a b c x"}
    full = row("a b c d", "", encoder_hypotheses=(Hypothesis("a"), Hypothesis("a b")), parts=parts, corrected="a b c d")
    errors = {system: score.errors for system, score in evaluate([full]).systems.items()}
    assert errors == {"first_pass": 4, "encoder": 3, "decoder": 2, "llm": 1, "corrected": 0, "oracle": 4}


def test_the_first_pass_stands_in_for_a_missing_part_and_the_report_says_so():
    report = evaluate([row("a b", "a x", corrected=""), row("c", "x", corrected="", parts={"llm": "c"})])
    assert report.systems["llm"].errors == 1
    assert "No output from LLM alone in 1 of 2 rows" in markdown(report)


def test_werr_is_undefined_against_a_perfect_baseline():
    report = evaluate([row("a", "x", "a", corrected="a")])
    assert report.werr == {"vs_first_pass": 100, "vs_oracle": None, "vs_best_untrained": 100}
    assert "oracle: undefined" in markdown(report)


def heard_twice(first_pass, encoder, corrected):
    """Each argument is the number of wrong words in ten."""
    first_pass, encoder, corrected = ("x " * wrong + "a " * (10 - wrong) for wrong in (first_pass, encoder, corrected))
    return row("a " * 10, first_pass, encoder_hypotheses=(Hypothesis(encoder),), corrected=corrected)


@pytest.mark.parametrize(
    ("errors", "best", "werr", "change"),
    [((8, 2, 3), "encoder", -50, 10), ((4, 5, 3), "first_pass", 25, -10), ((4, 4, 3), "first_pass", 25, -10)],
)
def test_the_third_werr_is_against_the_better_untrained_system(errors, best, werr, change):
    report = evaluate([heard_twice(*errors)])
    assert (report.best_untrained, report.werr["vs_best_untrained"]) == (best, werr)
    assert report.systems["corrected"].vs_best_untrained.change == change
    assert f"best untrained system ({SYSTEMS[best]}): {werr:.1f} %" in markdown(report)
    assert ("| against the best untrained system |" in markdown(report)) == (best == "encoder")


def test_in_the_mean_each_set_has_its_own_best_untrained_system():
    suite = Suite({"a": evaluate([heard_twice(8, 2, 1)]), "b": evaluate([heard_twice(6, 9, 1)])})
    assert suite.werr["vs_best_untrained"] == 75
    assert "a: The best untrained system is the encoder's Whisper, untuned." in markdown(suite)


def test_calibration_weighs_each_bins_gap_by_its_rows():
    claims = [(1.0, "A."), (0.9, "x"), (0.25, "a"), (0.25, "a"), (0.0, "x"), (None, "a"), (-3.5, "a"), (np.nan, "a")]
    report = evaluate([row("a", corrected=text, confidence=confidence) for confidence, text in claims])
    expected = {"error": 100 * (0.9 + 1.5) / 5, "mean_confidence": 48, "share_right": 60, "utterances": 5}
    assert report.to_dict()["calibration"] == approx(expected)
    assert "Calibration error: 48.0 % over 5 utterances" in markdown(Suite({"set": report}))
    assert "not between 0 and 1 in 2 of 8 rows" in markdown(report)
    assert evaluate([row("a", corrected="a")]).calibration is None


def test_blank_references_beside_speech_are_named():
    rows = [row("a", "a"), row("", "", id="silent"), *(row(" ", "some words", id=f"b{n}") for n in range(12))]
    [note] = evaluate(rows).notes
    assert "in 12 of 14 rows: 'b0', 'b1', " in note
    assert "'b9' and 2 more" in note


def test_removal_of_the_reference_is_shown():
    report = evaluate([row("a", "x", reference_removed=True), row("a", "x")])
    assert report.to_dict()["reference_removed"] == 1
    assert "reference was removed from the lists (1 of 2 rows)" in markdown(report)
    assert "reference was removed" in markdown(Suite({"one": report}))


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([], "no rows"),
        ([row("a", "a"), row(None, "a", id="u2")], "'u2' has no reference"),
        ([row("...", "a")], "no words under the basic normalizer"),
        ([row("a")], "no row has `hypotheses`"),
        ([row("a", "a", id="u1"), row("a", "a", corrected="a")], "'u1' has no `corrected`"),
    ],
)
def test_rows_that_cannot_be_scored_are_refused(rows, message):
    with pytest.raises(WlError, match=message):
        evaluate(rows)


def test_the_mean_over_sets_reproduces_the_papers_headline():
    def set_with(oracle, corrected, hundreds):
        def rows_wrong(wer):
            return [
                "x " * wrong + "a " * (100 - wrong)
                for wrong in np.bincount(np.arange(round(wer * hundreds)) % hundreds)
            ]

        pairs = zip(rows_wrong(oracle), rows_wrong(corrected), strict=True)
        return evaluate([row("a " * 100, heard, corrected=written) for heard, written in pairs])

    published = [(13.76, 1.77), (28.22, 21.61), (22.84, 16.20), (23.93, 18.02), (19.50, 9.82)]  # oracle and WL-M
    suite = Suite({f"set {n}": set_with(*wers, hundreds=100 * n) for n, wers in enumerate(published, 1)})
    # The paper averaged before rounding, and printed 21.64, 13.48 and 37.66.
    assert suite.mean_wer == approx({"first_pass": 21.65, "oracle": 21.65, "corrected": 13.484})
    assert suite.werr["vs_oracle"] == approx(37.72, abs=0.005)


def test_the_mean_leaves_out_a_system_that_one_set_lacks():
    suite = Suite({"a": evaluate([row("a", "x", corrected="a")]), "b": evaluate([row("a", "a")])})
    assert (suite.mean_wer, suite.werr) == ({"first_pass": 50, "oracle": 50}, {})
    assert "| mean |  | 50.00 | - | 50.00 | - | - | - |" in markdown(suite)


def test_resampling_by_speaker_widens_the_interval_and_weakens_the_test():
    known, unknown = evaluate(speaking("abcdefgh")), evaluate(speaking([None] * 8))
    assert (known.resampled_by, unknown.resampled_by) == ("speaker", "utterance")
    widths = [np.ptp(report.systems["first_pass"].interval) for report in (known, unknown)]
    assert widths[0] > 4 * widths[1]
    assert known.systems["corrected"].vs_first_pass.p_value == approx(2 / 2**8, abs=0.003)
    assert unknown.systems["corrected"].vs_first_pass.p_value < 0.001
    assert "only 8 speakers" in markdown(known)
    assert known == evaluate(speaking("abcdefgh"))


def test_with_very_few_speakers_the_report_claims_nothing_about_new_voices():
    report = evaluate(speaking("ab"))
    assert report.resampled_by == "utterance"
    assert "say nothing about new ones" in markdown(report)


def test_no_interval_is_given_without_evidence():
    tiny = evaluate(speaking("abc", each=1)).systems["corrected"]
    assert (tiny.interval, tiny.vs_first_pass.p_value) == (None, None)
    perfect = evaluate([row("a", "a", corrected="a")] * 50).systems["corrected"]
    assert (perfect.interval, perfect.vs_first_pass.p_value) == (None, 1)


def test_utterances_of_unknown_speakers_are_units_by_themselves():
    resampler = Resampler.over(np.array([0, 1, -1, 2, 3, 4, 5, -1, 0]), np.ones(9, dtype=int))
    assert resampler.words.tolist() == [2, 1, 1, 1, 1, 1, 1, 1]


@pytest.mark.parametrize("speakers", [6, 30])
def test_intervals_cover_the_truth_and_equal_systems_are_rarely_told_apart(speakers):
    random = np.random.default_rng(speakers)
    who = np.repeat(np.arange(speakers), 10)
    words = random.integers(5, 15, len(who))
    resampler = Resampler.over(who, words)
    covered = alarms = 0
    for _ in range(200):
        one, other = (random.binomial(words, random.beta(4, 16, speakers)[who]) for _ in range(2))
        low, high = resampler.interval(one)
        covered += low <= 20 <= high
        alarms += resampler.p_value(one - other) < 0.05
    assert 180 <= covered <= 198
    assert alarms <= 18
