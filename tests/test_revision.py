"""The vocabulary, and mending a transcript word by word."""

import shutil
from dataclasses import dataclass, replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rapidfuzz.distance import Levenshtein

import wl
from wl.correction.pool import Pool
from wl.correction.revision import Edit, Reviser, differences, edited, helpful_edits, respellings
from wl.correction.run import read_vocabulary
from wl.correction.vocabulary import Vocabulary
from wl.data.dataset import Utterance
from wl.data.jsonl import write_rows
from wl.scoring.normalize import basic
from wl.training import recipe

KNOWN = Vocabulary.of(["Počkej, raz dva!", "To je domyšlené."])
words = st.lists(st.sampled_from("abcd"), max_size=8)


@dataclass
class Hearing:
    """In place of a tuned Whisper: each letter by which a text differs from what was said costs it."""

    said: str

    def score(self, utterances, texts):
        return [[-3.0 * Levenshtein.distance(basic(text), basic(self.said)) for text in each] for each in texts]

    score_letters = score


def revised(said, beams, first_pass=("",)):
    pool = Pool(Utterance(wl.Row("1")))
    pool.add("list", [wl.Hypothesis(text) for text in first_pass])
    pool.add("decoder", [wl.Hypothesis(text, -rank) for rank, text in enumerate(beams)])
    return Reviser(Hearing(said), KNOWN).revised([pool])[0][0]


def test_words_that_are_right_in_different_entries_come_together():
    beams = ["fly to Boise on Sunday at ten", "fly to Boston on Sunday at two"]
    assert (
        revised("fly to Boston on Monday at ten", beams, ["why do bus on Monday at ten"])
        == "fly to Boston on Monday at ten"
    )


@pytest.mark.parametrize("draft", ["Počkj, razdva, to je domišlené.", "Po čkej, raz dva, toje do myšlené."])
def test_a_near_miss_becomes_a_known_word_with_its_capital_and_punctuation(draft):
    assert revised("počkej raz dva to je domyšlené", [draft]) == "Počkej, raz dva, to je domyšlené."


@pytest.mark.parametrize("text", ["Ras, to je Praha.", "", "…", "我要 两张票"])
def test_what_was_heard_well_stays_as_it_is_though_its_words_are_unknown(text):
    assert revised(text, [text]) == text


def test_characters_are_combined_where_a_script_has_no_spaces():
    assert revised("我要两张票", ["我要亮张漂", "我药两张漂", "我药亮张票"]) == "我要两张票"


@settings(derandomize=True, deadline=None)
@given(words, words)
def test_a_texts_differences_from_another_turn_it_into_that(one, other):
    edits = list(differences(one, other))
    longest_first = np.array([0, *(1 + edit.end - edit.start for edit in edits)])
    assert edited(" ".join(one), helpful_edits(edits, longest_first)) == " ".join(other)


def test_edits_that_overlap_or_do_not_help_are_left_out():
    edits = [Edit(0, 2, ("a",)), Edit(1, 2, ("b",)), Edit(2, 2, ("b",)), Edit(2, 3, ("c",)), Edit(4, 5, ())]
    assert helpful_edits(edits, np.array([0, 2, 3, 1, 1, -1])) == [edits[1], edits[3]]


def test_known_words_are_not_respelled_and_no_word_is_stored():
    assert not list(respellings(["to", "je"], KNOWN))
    assert KNOWN.unknown("TO je Praha, ne?") == 2
    assert "raz" not in KNOWN.model_dump_json()


def test_dev_is_unknown_while_the_selection_is_fitted_and_known_once_it_is_learned(tiny_dataset, tmp_path, monkeypatch):
    data, unknown, fit = shutil.copytree(tiny_dataset, tmp_path / "data") / "own-words.jsonl", [], recipe.fit_outcome
    rows = [replace(row, text=f"{row.text} word{row.id}") for row in wl.read_rows(tiny_dataset)]
    write_rows(data, rows)

    def counting(plan, dev, folder):
        unknown.extend(read_vocabulary(folder).unknown(each.row.text) for each in dev)
        return fit(plan, dev, folder)

    monkeypatch.setattr(recipe, "fit_outcome", counting)
    run = wl.train(data, tmp_path / "run", overrides={"llm.enabled": False, "decoder": {"epochs": 1, "beams": 2}})
    assert unknown
    assert all(unknown)
    assert not any(read_vocabulary(run.folder).unknown(row.text) for row in rows)
