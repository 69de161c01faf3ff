"""What training does with references as people really write them."""

import json
import random
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

import wl
from wl.data.dataset import Dataset, Utterance
from wl.data.jsonl import write_rows
from wl.schema.config import Config
from wl.schema.style import Style
from wl.training.references import vetted
from wl.training.splits import Splits
from wl.training.strangers import strangers

QUICK = {"llm.enabled": False, "train.precision": "fp32", "decoder.beams": 2, "train.max_steps": 1}


def row(number, text, heard, logprob=-1.0):
    return wl.Row(str(number), text=text, hypotheses=(wl.Hypothesis(heard, logprob),))


def vet(*pairs):
    utterances = [Utterance(row(number, *pair)) for number, pair in enumerate(pairs)]
    dataset, findings = vetted(Dataset(Path("data"), utterances))
    return [each.text for each in dataset.rows], list(findings.values())


def corpus(seed, count=100, alphabet="abcdefghijklmnopqrstuvwxyz  "):
    chance = random.Random(seed)
    texts = ["".join(chance.choices(alphabet, k=chance.randint(20, 50))) for _ in range(count)]
    heard = ["".join(chance.choice(alphabet) if chance.random() < 0.2 else each for each in text) for text in texts]
    return [row(number, *pair, -chance.uniform(1, 9)) for number, pair in enumerate(zip(texts, heard, strict=True))]


def test_tags_are_not_learned_and_do_not_hide_the_style():
    texts = ["[noise] RUBOUT G", "YES <unk> NO {breath}", "[MUSIC]", "A[1] IS 3<5"]
    assert vet(*((text, "") for text in texts)) == (["RUBOUT G", "YES NO", "", "A[1] IS 3<5"], [["0", "1", "2"]])
    assert Style.of(["[noise, loud] YES", "[noise] NO"]) == Style(case="upper", punctuated=False)


@pytest.mark.parametrize(
    ("references", "case"),
    [
        (["GO NORTH"] * 17 + ["go north"] * 3, "upper"),
        (["go north"] * 15 + ["GO NORTH"] * 3 + ["Go north"] * 2, "lower"),
        (["Go north"] * 17 + ["GO NORTH"] * 3, "mixed"),
        (["go north"] * 16 + ["go to Boston"] * 4, "mixed"),
        (["请你打开这个APP"] * 3 + ["我想买一部新的iPhone手机"] * 2, "mixed"),
    ],
)
def test_the_style_is_the_majoritys(references, case):
    assert Style.of(references).case == case


def test_a_minority_gets_the_capitals_of_the_majority_or_else_of_the_first_pass():
    usual = [("We flew to Boston.", "")] * 5
    odd = [("WE LEFT BOSTON. IT RAINED.", ""), ("we saw anna.", "We saw Anna."), ("NASA", "")]
    texts, findings = vet(*usual, *odd)
    assert (texts[5:], findings) == (["We left Boston. It rained.", "We saw Anna.", "NASA"], [["5", "6"]])


def test_fragments_of_sentences_keep_their_small_letters():
    texts = ["We flew to Boston", "and on to Denver", "in the rain."]
    assert vet(*((text, "") for text in texts)) == (texts, [])


def test_a_blank_is_silence_only_where_nothing_is_heard():
    assert vet(("", ""), ("", "you"), ("[inaudible]", "fares to boston"), (None, "a"), ("yes", "yes"))[0] == [
        "",
        "",
        "yes",
    ]
    with pytest.raises(wl.WlError, match="no row has a reference"):
        vet((None, "a"))


@pytest.mark.parametrize(
    "alphabet", ["abcdefghijklmnopqrstuvwxyz  ", "".join(map(chr, range(0x4E00, 0x5000)))], ids=len
)
def test_references_of_other_clips_are_found(alphabet):
    rows = corpus(0, alphabet=alphabet)
    assert strangers(rows) == []
    shifted = [replace(each, text=rows[number + 1].text) for number, each in enumerate(rows[:10])]
    assert strangers(shifted + rows[10:]) == shifted


def test_hard_speech_loops_and_numerals_are_not_taken_for_strangers():
    hard = [replace(each, id=f"hard {each.id}", hypotheses=(wl.Hypothesis("thank you", -30),)) for each in corpus(1, 8)]
    odd = [row("year", "nineteen sixty seven", "1967", -0.1), row("loop", "please come to the desk", "ha " * 80)]
    assert strangers([*corpus(0), *hard, *odd]) == []


def test_nothing_is_left_out_when_the_recogniser_cannot_tell(capsys):
    pairs = [(one.text, other.text) for one, other in zip(corpus(0), corpus(1), strict=True)]
    assert len(vet(*pairs)[0]) == len(pairs)
    assert "unlike nearly all" in capsys.readouterr().err


@pytest.fixture
def untidy(tiny_dataset, tmp_path):
    data = shutil.copytree(tiny_dataset, tmp_path / "data")
    first, *rows = wl.read_rows(data)
    write_rows(data / "nbest.jsonl", [replace(first, text=f"[noise] {first.text}"), *rows])
    return data


def test_training_goes_on_without_some_references_and_names_the_rows(untidy, tmp_path, capsys):
    *rows, last = wl.read_rows(untidy)
    write_rows(untidy / "nbest.jsonl", [*rows, replace(last, text=None)])
    run = wl.train(untidy, tmp_path / "run", overrides=QUICK).folder
    assert "1 of 10 rows have no reference, and are left out: 009" in capsys.readouterr().err
    assert list(json.loads((run / "references.json").read_text())["datasets"][str(untidy)].values()) == [
        ["009"],
        ["000"],
    ]
    assert len(json.loads((run / "seen.json").read_text())["rows"]) == 9


def test_distillation_vets_references_and_keeps_rows_that_have_none(untidy):
    first, *rows, last = wl.read_rows(untidy)
    write_rows(untidy / "nbest.jsonl", [first, *rows, replace(last, text=None)])
    texts = [each.row.text for each in Splits.partly_labelled(untidy, untidy, seed=0).train]
    assert texts == [first.text.removeprefix("[noise] "), *(row.text for row in rows), None]


def test_a_run_that_was_begun_on_unvetted_references_can_be_continued(untidy):
    given = Splits.open(untidy, None, seed=0)
    assert Splits.vetted(untidy, None, Config()).digests != given.digests
    assert Splits.vetted(untidy, None, Config(), begun=given.digests).digests == given.digests
    assert Splits.vetted(untidy, None, Config(vet_references=False)).digests == given.digests
    assert set(Splits.vetted(untidy, None, Config()).identities) <= {
        each.row.identity for each in given.train + given.dev
    }
