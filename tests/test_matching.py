"""Matching speech with a loose transcript, with a made-up recogniser whose errors are known."""

import random

import pytest

from wl.alignment.letters import letters
from wl.alignment.matching import match
from wl.alignment.script import Script
from wl.alignment.stretches import Stretch
from wl.data.transcripts import Cue, text_cues
from wl.scoring.units import joined

ALPHABETS = {
    "Czech": ("aábcčdeěfhiíjklmnoprřsštuůvyzž", (2, 9), "."),
    "Russian": ("абвгдежзиклмнопрстуфхцчшыя", (2, 9), "."),
    "Chinese": ("".join(map(chr, range(0x4E00, 0x5600))), (1, 3), "。"),
}


def sentences(chance, script, count):
    alphabet, lengths, stop = ALPHABETS[script]

    def word():
        return "".join(chance.choices(alphabet, k=chance.randint(*lengths)))

    return [joined(word() for _ in range(chance.randint(4, 9))) + stop for _ in range(count)]


def clips_of(spoken, written, hear=joined, together=3):
    """Sentence n lasts from second 4n to 4n + 4. Gives each clip's text, with the sentences that are spoken in it."""
    pieces = []
    for first in range(0, len(spoken), together):
        speech = tuple(
            (4 * n + 0.1, 4 * n + 3.9 - n % 3 / 10) for n in range(first, min(first + together, len(spoken)))
        )
        pieces.append(Stretch(4 * first, speech[-1][1], speech, len(pieces)))

    def said(stretch):
        return [spoken[int(start // 4)] for start, _ in stretch.speech]

    script = Script.of([Cue(joined(written))])
    passages = match(pieces, script, lambda stretches: [[hear(said(each))] for each in stretches])
    return [
        (script.text(each.first, each.last), [text for part in each.matches for text in said(part.stretch)])
        for each in passages
        if each.is_clip
    ]


@pytest.mark.parametrize("script", ALPHABETS)
@pytest.mark.parametrize("seed", range(3))
def test_clips_have_their_own_words_though_a_fifth_of_the_letters_are_misheard(script, seed):
    chance, alphabet = random.Random(seed), ALPHABETS[script][0]
    spoken = sentences(chance, script, 60)
    written = [text for text in spoken if chance.random() > 0.1]
    matching = len(written)
    for invented in sentences(chance, script, 6):
        written.insert(chance.randrange(len(written)), invented)

    def mishear(said):
        return "".join(chance.choice(alphabet) if chance.random() < 0.2 else letter for letter in joined(said))

    clips = clips_of(spoken, written, mishear)
    assert [text for text, _ in clips] == [joined(said) for _, said in clips]
    assert sum(len(said) for _, said in clips) >= 0.9 * matching


def test_a_transcript_of_the_middle_alone_with_a_long_preface_is_found():
    chance = random.Random(0)
    spoken = sentences(chance, "Czech", 150)
    clips = clips_of(spoken, sentences(chance, "Czech", 200) + spoken[100:120])
    assert joined(text for text, _ in clips) == joined(spoken[100:120])


def test_another_recordings_transcript_gives_nothing():
    chance = random.Random(0)
    assert clips_of(sentences(chance, "Czech", 60), sentences(chance, "Czech", 60)) == []
    assert (
        clips_of([*sentences(chance, "Czech", 5), "Thank you."], ["Thank you.", *sentences(chance, "Czech", 5)]) == []
    )
    assert clips_of([], ["Nobody speaks."]) == clips_of(["Nobody writes."], []) == []


def test_speech_that_whisper_skips_is_heard_again_and_kept():
    spoken = sentences(random.Random(0), "Czech", 12)
    clips = clips_of(spoken, spoken, hear=lambda said: said[0])
    assert clips == [(joined(spoken[at : at + 3]), spoken[at : at + 3]) for at in range(0, 12, 3)]


def test_a_refrain_is_matched_each_time():
    spoken = sentences(random.Random(0), "Czech", 4) * 25
    assert joined(text for text, _ in clips_of(spoken, spoken)) == joined(spoken)


def test_a_word_that_could_lie_on_either_side_of_a_cut_is_not_cut_at():
    spoken = ["the ships came into the harbour", "a storm was rising in the west"]
    clips = clips_of(spoken, spoken, hear=lambda said: joined(said).removeprefix("a "), together=1)
    assert clips == [(joined(spoken), spoken)]


def test_digits_stay_as_written_where_whisper_spells_them():
    spoken = ["It was printed in 1455, at Mainz.", "Only 49 copies are left — «all dear»."]

    def spell(said):
        return joined(said).replace("1455", "fourteen fifty-five").replace("49", "forty-nine")

    assert [text for text, _ in clips_of(spoken, spoken, spell, together=1)] == spoken


def test_scripts_that_sound_alike_are_spelled_alike():
    assert letters("天氣很好") == letters("天气很好") != letters("天气不好")
    assert letters("Добар дан! 😀") == letters("Dobar dan [smeh]")


def test_lines_join_without_spaces_only_in_scripts_that_have_none():
    script = Script.of(text_cues("你好，\n世界。\nHello\n( you )\nthere"))
    assert script.text(0, len(script.words)) == "你好，世界。 Hello there"
