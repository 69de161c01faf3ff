"""A row's language: its own, the one given, or the one detected."""

import json
import shutil

import pytest
from tiny_models import write_whisper

import wl
from wl.asr.languages import choose_language, corpus_languages
from wl.correction.run import Outcome
from wl.data.dataset import Dataset
from wl.schema.languages import language_code
from wl.schema.style import Style
from wl.training.outcome import noting_languages


def clip(**probabilities):
    return dict.fromkeys(["en", "de", "zh"], 1e-5) | probabilities


def with_languages(manifest, folder, languages):
    path = shutil.copytree(manifest.parent, folder) / manifest.name
    records = map(json.loads, path.read_text().splitlines())
    path.write_text(
        "".join(json.dumps(row | {"Language": name}) + "\n" for row, name in zip(records, languages, strict=False))
    )
    return path


def test_languages_are_read_as_people_name_them():
    names = ["de", "DE", "de-AT", "de_DE", "German", "German (Austria)", "Klingon", None]
    assert list(map(language_code, names)) == ["de"] * 6 + [None] * 2


def test_an_accent_does_not_change_a_clips_language_but_clear_speech_does():
    expected, unsettled = corpus_languages([clip(en=0.9, zh=0.1)] * 14 + [clip(zh=0.8, en=0.2)] * 2)
    assert (expected, unsettled) == (["en"], False)
    assert choose_language(clip(zh=0.8, en=0.2), expected) == "en"
    assert choose_language(clip(de=0.99, en=0.002), expected) == "de"


def test_a_corpus_can_be_in_two_languages():
    expected, _ = corpus_languages([clip(en=0.99)] * 10 + [clip(de=0.99)] * 6)
    assert choose_language(clip(de=0.6, en=0.4), expected) == "de"


def test_a_few_misdetected_training_rows_do_not_make_a_run_expect_their_language():
    blank = Outcome(selection=None, dev_wer={})
    czech = noting_languages(blank, ["cs"] * 96 + ["pl"] * 3 + ["it"], None)
    assert czech.languages == ("cs", "pl")
    assert choose_language({"pl": 0.7, "cs": 0.3}, czech.expected_languages) == "cs"
    assert noting_languages(blank, ["en"] * 8 + ["de"] * 2, czech).expected_languages == ["en", "de", "cs"]


def test_a_rows_own_language_wins_over_the_setting(noise_manifest, tiny_nbest, tmp_path):
    manifest = with_languages(noise_manifest, tmp_path / "corpus", ["German", ""])
    mixed, english, german = (
        Dataset.open(wl.nbest(source, tmp_path / name, **tiny_nbest | {"language": language}))
        for name, source, language in [("a", manifest, "en"), ("b", noise_manifest, "en"), ("c", noise_manifest, "de")]
    )
    assert [utterance.language for utterance in mixed.utterances] == ["de", "en"]
    assert mixed.rows[0].first_pass == german.rows[0].first_pass != english.rows[0].first_pass
    assert mixed.rows[1].first_pass == english.rows[1].first_pass


def test_a_detected_language_is_stored_and_loses_nothing_of_the_users(noise_manifest, tiny_nbest, tmp_path, capsys):
    manifest = with_languages(noise_manifest, tmp_path / "corpus", ["Klingon", "de-AT", ""])
    strange, named, unnamed = wl.read_rows(wl.nbest(manifest, tmp_path / "data", **tiny_nbest | {"language": None}))
    assert (strange.extra["input_language"], named.language) == ("Klingon", "de-AT")
    assert {strange.language, unnamed.language} <= {"en", "de"}
    assert "no language called 'Klingon'" in capsys.readouterr().err


def test_a_language_that_the_checkpoint_lacks_is_refused_before_any_work(noise_manifest, tmp_path):
    english = write_whisper(tmp_path / "model", multilingual=False)
    with pytest.raises(wl.WlError, match=r"id 001: .* knows no language 'de'"):
        wl.nbest(
            with_languages(noise_manifest, tmp_path / "corpus", ["en", "de"]),
            tmp_path / "data",
            asr=english,
            encoder=None,
        )
    assert not (tmp_path / "data").exists()


def test_punctuation_that_the_references_lack_leaves_no_space_in_chinese():
    assert Style.of(["今天天气很好"]).candidate("你好，世界。") == "你好世界"
