from dataclasses import replace
from importlib.resources import files
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from wl.cli import app
from wl.data.audio import SAMPLE_RATE, load_audio
from wl.data.readers import read_rows
from wl.data_prep.demo import SPLIT_SIZES
from wl.data_prep.flight_queries import flight_queries
from wl.schema.errors import WlError
from wl.schema.limits import MAX_CLIP_SECONDS
from wl.synthesis import corpus
from wl.synthesis.channel import LOSSLESS, Conditions, degrade, encode
from wl.synthesis.corpus import synth
from wl.synthesis.spelling import pronounceable
from wl.synthesis.voices import Voice

SENTENCES = ["RUBOUT G M E F THREE NINE", "007", "null", "Is it a direct flight?"]
PLAIN = Conditions(
    speed=(1, 1),
    semitones=(0, 0),
    silence_seconds=(0, 0),
    reverberant_share=0,
    colouring_db=0,
    signal_to_noise_db=(80, 80),
    codecs=(LOSSLESS,),
)


def tone(seconds, rate=SAMPLE_RATE):
    return 0.5 * np.sin(2 * np.pi * 400 * np.arange(round(seconds * rate)) / rate)


def pitch_of(samples):
    return np.abs(np.fft.rfft(samples)).argmax() * SAMPLE_RATE / len(samples)


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("[!.]*") if path.is_file()}


class HummingVoice:
    """Hums for a tenth of a second a character."""

    sample_rate, fingerprint = 22_050, "0"

    def __init__(self, name):
        self.name = name

    def phonemes(self, sentence, pause_between_letters=False):
        return ["m" if character.isalnum() else character for character in sentence]

    def speak(self, phonemes, stretch):
        return tone(0.1 * len(phonemes) * stretch, self.sample_rate)


@pytest.fixture
def humming(monkeypatch):
    monkeypatch.setattr(corpus, "Voice", HummingVoice)


@pytest.mark.parametrize(
    ("typed", "spoken"),
    [
        ("IT IS UP TO US", "it is up to us"),
        ("the FBI has a car", "the FBI has a car"),
        ("M A R Z", "m eigh r zee"),
        ("A M S J SEVEN", "eigh m s j seven"),
        ("FOUR AND A HALF", "four and a half"),
        ("leave at six a m", "leave at six eigh m"),
        ("am I a member", "am I a member"),
        ("it's a T-shirt", "it's a T-shirt"),
        ("A plane at gate A is late", "A plane at gate eigh is late"),
        ("Book A Seat", "Book A Seat"),
    ],
)
def test_capitals_and_lone_letters_are_rewritten_as_they_are_said(typed, spoken):
    assert pronounceable(typed, american=True) == spoken


def test_spelling_can_be_british_and_paused():
    assert pronounceable("ENTER A Z NINE", american=False, pause_between_letters=True) == "enter eigh, zed nine"


@pytest.mark.parametrize("codec", dict.fromkeys(Conditions().codecs), ids=lambda codec: codec.suffix)
def test_every_codec_keeps_pitch_level_and_length_and_repeats_its_bytes(codec, tmp_path):
    path = tmp_path / f"clip.{codec.suffix}"
    path.write_bytes(encode(tone(1), codec))
    decoded = load_audio(path)
    assert encode(tone(1), codec) == path.read_bytes()
    assert pitch_of(decoded) == pytest.approx(400, abs=2)
    assert decoded.std() == pytest.approx(tone(1).std(), rel=0.1)
    assert len(decoded) == pytest.approx(SAMPLE_RATE, rel=0.1)


def test_noise_is_added_at_the_stated_ratio():
    conditions = replace(PLAIN, signal_to_noise_db=(20, 20), silence_seconds=(2, 2))
    lead, speech, _ = degrade(tone(2), conditions, np.random.default_rng(0)).reshape(3, -1)
    assert 20 * np.log10(speech.std() / lead.std()) == pytest.approx(20, abs=0.5)


def test_a_room_rings_after_the_speech_and_not_before():
    conditions = replace(PLAIN, reverberant_share=1, reverberation_seconds=(0.5, 0.5), silence_seconds=(1, 1))
    lead, _, tail = degrade(tone(1), conditions, np.random.default_rng(0)).reshape(3, -1)
    assert tail.std() > 50 * lead.std()


def test_pitch_and_speed_change_independently(humming, tmp_path):
    manifest = synth(["m" * 10], tmp_path, conditions=replace(PLAIN, semitones=(12, 12), speed=(0.5, 0.5)))
    clip = load_audio(read_rows(manifest)[0].audio)
    assert (pitch_of(clip), len(clip) / SAMPLE_RATE) == pytest.approx((800, 2), rel=0.01)


def test_the_command_keeps_text_as_typed_and_lets_voices_take_turns(humming, tmp_path):
    sentences = tmp_path / "sentences.txt"
    sentences.write_bytes("\r\n\r\n".join(SENTENCES).encode("utf-8-sig"))
    options = ["-o", str(tmp_path / "out"), "--voice", "ann", "--voice", "bob", "--copies", "2"]
    rows = read_rows(Path(CliRunner().invoke(app, ["synth", str(sentences), *options]).stdout.strip()))
    assert [row.text for row in rows] == [text for text in SENTENCES for _ in range(2)]
    assert [row.speaker for row in rows] == ["ann", "bob", "bob", "ann"] * 2
    assert len({row.audio.read_bytes() for row in rows}) == len({row.id for row in rows}) == 8


@pytest.mark.parametrize("clips_before_the_stop", range(len(SENTENCES)))
def test_a_stopped_job_has_no_manifest_and_continues_to_the_same_bytes(
    humming, tmp_path, monkeypatch, clips_before_the_stop
):
    synth(SENTENCES, tmp_path / "unbroken")
    allowance = list(range(clips_before_the_stop))
    with monkeypatch.context() as patch, pytest.raises(IndexError):
        patch.setattr(corpus, "encode", lambda *clip: (allowance.pop(), encode(*clip))[1])
        synth(SENTENCES, tmp_path / "stopped")
    assert not (tmp_path / "stopped/manifest.jsonl").exists()
    synth(SENTENCES, tmp_path / "stopped")
    assert contents(tmp_path / "stopped") == contents(tmp_path / "unbroken")


@pytest.mark.parametrize("change", [{"seed": 1}, {"copies": 2}, {"voices": ["ann"]}, {"sentences": ["other"]}])
def test_a_rerun_with_other_input_is_refused_and_changes_nothing(humming, tmp_path, change):
    synth(SENTENCES, tmp_path)
    before = contents(tmp_path)
    with pytest.raises(WlError, match="other settings or input"):
        synth(**{"sentences": SENTENCES, "out": tmp_path, **change})
    assert contents(tmp_path) == before


@pytest.mark.parametrize(("sentence", "cause"), [("...", "nothing to say"), ("word " * 200, "too long")])
def test_an_unspeakable_sentence_is_named_before_any_work(humming, tmp_path, sentence, cause):
    with pytest.raises(WlError, match=f"sentence 2 .*{cause}"):
        synth(["fine", sentence], tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_long_sentence_is_hurried_to_fit_a_clip(humming, tmp_path):
    [row] = read_rows(synth(["m" * corpus.MAX_PHONEMES], tmp_path))
    assert 10 < len(load_audio(row.audio)) / SAMPLE_RATE <= MAX_CLIP_SECONDS


@pytest.mark.parametrize(("name", "cause"), [("john", "a voice is a Piper name"), ("no.onnx", "not a Piper voice")])
def test_a_wrong_voice_is_named(name, cause):
    pytest.importorskip("piper")
    with pytest.raises(WlError, match=f"{name}: {cause}"):
        Voice(name)


@pytest.mark.pretrained
def test_a_real_voice_names_letters_and_speaks_the_same_whatever_came_before():
    pytest.importorskip("piper")
    voice = Voice("en_US-ljspeech-medium")
    assert "".join(voice.phonemes("M A R")).split()[1] == "ˈeɪ"
    assert voice.phonemes("say [[hello]] now") == voice.phonemes("say hello now")
    first = voice.speak(voice.phonemes("good morning"), 1.0)
    slow = voice.speak(voice.phonemes("good morning"), 1.5)
    assert len(slow) > 1.2 * len(first) > 0
    assert np.array_equal(voice.speak(voice.phonemes("good morning"), 1.0), first)


def test_the_demo_corpus_is_small_whole_and_what_its_recipe_says():
    folder = Path(str(files("wl") / "demo_corpus"))
    splits = {split: read_rows(folder / f"{split}.jsonl") for split in SPLIT_SIZES}
    texts = [row.text for rows in splits.values() for row in rows]
    assert {split: len(rows) for split, rows in splits.items()} == SPLIT_SIZES
    assert texts == flight_queries(len(set(texts)))
    assert {row.audio for rows in splits.values() for row in rows} == set((folder / "audio").iterdir())
    assert sum(map(len, contents(folder).values())) < 3_000_000
