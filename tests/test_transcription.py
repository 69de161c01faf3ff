import html
import io
import json
import re
import tracemalloc
from dataclasses import replace
from importlib.resources import files
from itertools import combinations, pairwise, repeat
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import regex
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from rich.cells import cell_len
from sample_files import spoil, write_audio, write_tracks
from typer.testing import CliRunner

from wl import Transcriber
from wl.asr.first_pass import Recognition
from wl.asr.settings import NbestSettings
from wl.asr.timing import monotonic_starts
from wl.asr.voice_activity import VoiceActivity
from wl.cli import app
from wl.data.audio import SAMPLE_RATE, load_audio
from wl.data.dataset import Encoder
from wl.data.levels import FRAME_SAMPLES
from wl.data.readers import read_rows
from wl.schema.errors import WlError
from wl.schema.rows import Hypothesis
from wl.scoring.errors import word_errors
from wl.scoring.normalize import basic
from wl.synthesis.channel import LOSSLESS, encode
from wl.transcription import long_form, transcriber, words
from wl.transcription.formats import render
from wl.transcription.long_form import LongFormRecogniser
from wl.transcription.outputs import output_stems
from wl.transcription.pieces import FRAME_SECONDS, NARROW_MARGIN, WIDE_MARGIN, Piece, cut_at_pauses
from wl.transcription.subtitles import cues
from wl.transcription.transcriber import transcribe
from wl.transcription.transcript import Segment, Transcript, Word
from wl.transcription.words import split_words

seeded = settings(derandomize=True, deadline=None, max_examples=60, database=None)
QUERIES = read_rows(Path(str(files("wl") / "demo_corpus/dev.jsonl")))[:3]


def silence(seconds):
    return np.zeros(round(seconds * SAMPLE_RATE), np.float32)


def with_pauses(clips, seconds):
    return np.concatenate([part for clip in clips for part in (silence(seconds), clip)])


@pytest.fixture(scope="module")
def clips():
    return [load_audio(row.audio) for row in QUERIES]


# Cutting


def rated(stretches, block_frames=256):
    """Alternating frames of silence and speech. Each sample holds the number of its frame."""
    speech = np.repeat(np.arange(len(stretches)) % 2, stretches).astype(np.float32)
    samples = np.repeat(np.arange(len(speech), dtype=np.float32), FRAME_SAMPLES)
    starts = range(0, len(speech), block_frames)
    return speech, [
        (samples[at * FRAME_SAMPLES :][: block_frames * FRAME_SAMPLES], speech[at:][:block_frames]) for at in starts
    ]


@seeded
@given(
    st.lists(st.integers(4, 60) | st.integers(4, 2200), min_size=1, max_size=12),
    st.integers(20, 400),
    st.sampled_from([WIDE_MARGIN, NARROW_MARGIN]),
)
def test_all_speech_is_in_exactly_one_piece_of_at_most_30_seconds_at_its_true_time(stretches, block_frames, margin):
    speech, blocks = rated(stretches, block_frames)
    heard = np.zeros(len(speech))
    for piece in cut_at_pauses(blocks, margin):
        frames = piece.samples[::FRAME_SAMPLES].astype(int)
        heard[frames] += 1
        assert len(piece.samples) <= 30 * SAMPLE_RATE
        assert piece.start == pytest.approx(frames[0] * FRAME_SECONDS)
        assert speech[frames].any()
    assert heard.max() <= 1 and (heard >= speech).all()


def test_a_piece_ends_in_its_longest_pause_and_the_next_begins_there():
    _, blocks = rated([0, 200, 8, 100, 16, 60, 12, 300])
    first, second = cut_at_pauses(blocks)
    assert (first.samples[-1], second.samples[0]) == (315, 316)


@pytest.mark.parametrize(
    ("speech", "pause", "margin", "pieces"),
    [(1, 1, WIDE_MARGIN, 1), (6, 1, WIDE_MARGIN, 2), (1, 2, WIDE_MARGIN, 2), (1, 1, NARROW_MARGIN, 2)],
)
def test_less_than_a_sentence_is_heard_with_what_soon_follows(speech, pause, margin, pieces):
    _, blocks = rated([round(seconds / FRAME_SECONDS) for seconds in (2, speech, pause, 2, 2)])
    assert len(list(cut_at_pauses(blocks, margin))) == pieces


def test_speech_with_no_pause_is_cut_where_it_is_faintest():
    speech, blocks = rated([0, 1200])
    speech[700] = 0.6
    assert [piece.samples[0] for piece in cut_at_pauses(blocks)] == [0, 700]


def test_cutting_an_hour_holds_under_a_minute_of_it():
    _, [block] = rated([10, 246])
    tracemalloc.start()
    count = sum(1 for _ in cut_at_pauses(repeat(block, 440)))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert count > 200
    assert peak < 3 * silence(60).nbytes  # the audio held, its copy as it grows, and the piece handed out


def test_voice_activity_does_not_depend_on_how_the_audio_arrives(clips):
    audio, activity = with_pauses(clips, 1), VoiceActivity()
    whole, scattered = (list(activity.rate(blocks)) for blocks in ([audio], np.array_split(audio, 97)))
    assert np.array_equal(np.concatenate([samples for samples, _ in scattered]), audio)
    assert np.array_equal(*(np.concatenate([each for _, each in run]) for run in (whole, scattered)))


@pytest.mark.parametrize("gain", [0.003, 32768])
def test_voice_activity_does_not_depend_on_the_level(clips, gain):
    [(_, usual)], [(_, other)] = (VoiceActivity().rate([clips[0] * each]) for each in (1, gain))
    assert usual.max() > 0.9
    np.testing.assert_allclose(other, usual, atol=0.02)


# Timing and formats


@seeded
@given(st.integers(1, 4), st.integers(4, 9), st.integers(0, 1000))
def test_alignment_finds_the_best_of_all_monotonic_paths(tokens, frames, seed):
    affinity = np.random.default_rng(seed).standard_normal((tokens, frames))

    def merit(starts):
        return sum(
            row[start:end].sum() for row, (start, end) in zip(affinity, pairwise([*starts, frames]), strict=True)
        )

    paths = ([0, *later] for later in combinations(range(1, frames), tokens - 1))
    assert monotonic_starts(affinity).tolist() == max(paths, key=merit)


def spoken(text, start=0.0, pace=0.3):
    timed = tuple(Word(word, start + pace * i, start + pace * (i + 1)) for i, word in enumerate(split_words(text)))
    return Transcript(None, timed[-1].end + 5, "asr", (Segment(start, timed[-1].end, "en", text, words=timed),))


@seeded
@given(st.lists(st.text("abé語の。.,<เก้า（", min_size=1, max_size=60), min_size=1, max_size=25), st.floats(0.02, 2))
def test_cues_are_short_in_order_and_hold_every_word(parts, pace):
    transcript = spoken(" ".join(parts), pace=pace)
    made = cues(transcript.segments, transcript.duration)
    assert "".join(line for cue in made for line in cue.lines).replace(" ", "") == "".join(parts)
    assert all(len(cue.lines) <= 2 and max(map(cell_len, cue.lines)) <= 42 for cue in made)
    assert all(0 < cue.end - cue.start <= 7 for cue in made)
    assert all(before.end <= after.start for before, after in pairwise(made))


def test_cues_break_at_a_sentence_and_not_after_a_title():
    transcript = spoken(
        "It rained for the whole of that week. Nobody saw Mr. Smith leave the house at any time of day."
    )
    assert cues(transcript.segments, transcript.duration)[0].lines == ("It rained for the whole of that week.",)


@pytest.mark.parametrize(
    "text",
    [
        "ผู้ที่ไม่รู้เรื่องนี้ก็ไปกินน้ำที่บ้าน",
        "ខ្ញុំស្រឡាញ់ភាសាខ្មែរ",
        "မြန်မာစာကိုချစ်တယ်",
        "किंकर्तव्यविमूढ़",
        "e\u0301tude",
        "か\u3099き",
        "👩\u200d👧🇹🇭",
    ],
    ids=["Thai", "Khmer", "Burmese", "Hindi", "Latin", "kana", "emoji"],
)
def test_no_word_ends_inside_a_grapheme_cluster(text):
    parts = split_words(text * 20)
    assert max(cell_len(part.strip()) for part in parts) <= 42
    assert [each for part in parts for each in regex.findall(r"\X", part)] == regex.findall(r"\X", f" {text * 20}")


def test_vowels_and_punctuation_stay_with_their_letters():
    assert split_words("เขาจะไปดูสัตว์") == [" เขา", "จะ", "ไป", "ดู", "สัตว์"]
    assert split_words("他说「OK」。ちょっと") == [" 他", "说", "「OK」。", "ちょっ", "と"]


@pytest.mark.parametrize("repeats", [1, 3])
def test_thai_subtitles_break_between_phrases(repeats):
    phrases = ["วันนี้อากาศดีมากเราจึงไปเดินเล่นที่สวนสาธารณะ", "แล้วกลับบ้านตอนเย็น"] * repeats
    transcript = spoken(" ".join(phrases), pace=0.1)
    lines = [line for cue in cues(transcript.segments, transcript.duration) for line in cue.lines]
    assert " ".join(lines).split() == phrases


@pytest.mark.parametrize(
    ("texts", "whole"),
    [
        (["你好。", "「再见」", "はい"], "你好。「再见」はい"),
        (["สวัสดี", "ครับ"], "สวัสดีครับ"),
        (["你好", "Hello.", "안녕", "하세요"], "你好 Hello. 안녕 하세요"),
    ],
)
def test_segments_are_joined_as_their_script_is_written(texts, whole):
    assert Transcript(None, 1, "asr", tuple(Segment(0, 1, "zh", text) for text in texts)).text == whole


def test_cues_of_two_channels_overlap_and_their_labels_fit_the_line():
    [long], [short] = spoken("and so the story went on " * 6).segments, spoken("Yes, I see.", start=1).segments
    srt = render(Transcript(None, 20, "asr", (replace(long, channel=0), replace(short, channel=1))), "srt")
    first, second, *_ = (block.splitlines() for block in srt.split("\n\n"))
    assert second[1:] == ["00:00:01,000 --> 00:00:02,000", "[channel 1] Yes, I see."]
    assert first[1].split()[-1] > "00:00:02,000"
    assert max(map(len, srt.splitlines())) <= 42


def test_subtitle_times_carry_into_hours():
    transcript = spoken("Hello there.", start=3599.9996, pace=0.75)
    assert render(transcript, "srt") == "1\n01:00:00,000 --> 01:00:01,500\nHello there.\n\n"
    assert render(transcript, "vtt") == "WEBVTT\n\n01:00:00.000 --> 01:00:01.500\nHello there.\n\n"


def test_markup_in_speech_stays_text_in_subtitles():
    text = r"a <i>b</i> & {\an8} c --> d"
    transcript = spoken(text.replace(" c ", "\n\nc "))
    srt, vtt = (render(transcript, form).splitlines()[-2] for form in ("srt", "vtt"))
    assert html.unescape(vtt) == text and not set(vtt) & set("<>")
    assert srt.replace("\u2060", "") == text and not re.search(r"</?i>|\{\\|-->", srt)


def test_subtitles_without_word_times_say_how_to_get_them():
    with pytest.raises(WlError, match="word_times=True"):
        render(Transcript(None, 1, "asr", (Segment(0, 1, "en", "hello"),)), "srt")


@pytest.mark.parametrize(
    ("paths", "stems"),
    [
        (["a/x.wav", "b/y.mp3", "a/../a/x.wav"], ["x", "y"]),
        (["x.wav", "x.mp3"], ["x.wav", "x.mp3"]),
        (["mon/x.wav", "tue/x.wav"], ["mon-x.wav", "tue-x.wav"]),
        (["x.wav", "X.wav", "x.wav.mp3"], ["x.wav", "X.wav-2", "x.wav-3"]),
    ],
)
def test_each_recording_gets_a_name_of_its_own(paths, stems):
    assert list(output_stems([Path(path) for path in paths]).values()) == stems


# The whole, with real voice activity and a stand-in for Whisper


class FakeFirstPass:
    """Hears English in long clips and Welsh in short ones, unless it is told the language."""

    asr = None
    encoder = SimpleNamespace(name="trained-encoder", encoder_fingerprint="same")

    def __init__(self, settings):
        self.settings = settings

    def recognise(self, clips, language=None, expected=()):
        told = language or self.settings.language
        languages = [told or ("en" if len(clip) > 5 * SAMPLE_RATE else "cy") for clip in clips]
        return [
            Recognition((Hypothesis(f"said in {code}"),), code, features=self.settings.encoder) for code in languages
        ]


class FakeCorrector:
    nbest_settings = NbestSettings(asr="trained-asr", encoder="trained-encoder", language="de")
    run = SimpleNamespace(
        plan=SimpleNamespace(encoder=Encoder("trained-encoder", "same")),
        outcome=SimpleNamespace(expected_languages=("de",)),
    )
    needs = frozenset()

    def correct_rows(self, rows, features, clips):
        pairs = zip(rows, features, strict=True)
        return [replace(row, corrected=f"heard by {each}", source="llm", confidence=0.9) for row, each in pairs]


@pytest.fixture
def fakes(monkeypatch):
    def even_times(whisper, clip, parts, language):
        return list(pairwise(np.linspace(0, len(clip) / SAMPLE_RATE, len(parts) + 1).tolist()))

    monkeypatch.setattr(transcriber, "FirstPass", FakeFirstPass)
    monkeypatch.setattr(transcriber, "_load_corrector", lambda run, hotwords: FakeCorrector())
    monkeypatch.setattr(long_form, "SLOWEST_BYTES", 0)  # the stand-in says three words, however long the clip
    monkeypatch.setattr(words, "word_times", even_times)


@pytest.fixture
def wl(fakes, clips, tmp_path, monkeypatch):
    """Runs `wl transcribe` in a folder that holds a/talk.flac and b/talk.flac."""
    monkeypatch.chdir(tmp_path)
    for folder, clip in zip("ab", clips, strict=False):
        Path(folder).mkdir()
        Path(folder, "talk.flac").write_bytes(encode(clip, LOSSLESS))
    return lambda arguments: CliRunner().invoke(app, ["transcribe", *arguments.split()])


def chords():
    time, random = np.arange(SAMPLE_RATE // 2) / SAMPLE_RATE, np.random.default_rng(0)
    notes = 220 * 2 ** (random.integers(0, 18, (30, 3, 1, 1)) / 12)
    harmonics = np.arange(1, 8)[:, None]
    return (0.1 * np.exp(-3 * time) * np.sin(2 * np.pi * notes * harmonics * time) / harmonics).sum((1, 2)).ravel()


@pytest.mark.parametrize(
    "sound",
    [lambda: silence(0), lambda: silence(40), lambda: np.random.default_rng(0).normal(0, 0.1, 300_000), chords],
    ids=["nothing", "silence", "noise", "music"],
)
@pytest.mark.parametrize("gain", [1, 0.003])
def test_sound_without_speech_gives_no_text(fakes, sound, gain):
    transcript = transcribe(sound() * gain, word_times=True)
    assert [render(transcript, form) for form in ("txt", "srt", "vtt")] == ["", "", "WEBVTT\n\n"]


def test_segments_have_the_times_of_their_speech(fakes, clips):
    segments = transcribe(with_pauses(clips, 40)).segments
    ends = np.cumsum([40 + len(clip) / SAMPLE_RATE for clip in clips])
    assert [segment.end for segment in segments] == pytest.approx(ends, abs=0.5)
    assert [segment.start for segment in segments] == pytest.approx([40, *(ends[:-1] + 40)], abs=0.5)


def test_a_short_piece_takes_the_language_of_the_recording(fakes, clips):
    transcript = transcribe(with_pauses([clips[0], np.concatenate(clips)], 3))
    assert (transcript.segments[0].language, transcript.segments[0].text) == ("en", "said in en")


def test_speech_that_the_first_pass_skips_after_a_pause_is_recovered():
    class StopsAtAPause(FakeFirstPass):
        def recognise(self, clips, language=None, expected=()):
            seconds = [np.r_[np.trim_zeros(clip), 0].argmin() // SAMPLE_RATE for clip in clips]
            return [Recognition((Hypothesis("twelve chars" * each),), "en") for each in seconds]

    second = silence(1) + 1
    fluent = Piece(0, np.tile(second, 3), ((0, 3),))
    pausing = Piece(10, np.r_[second, silence(0.5), second], ((10, 11), (11.5, 12.5)))
    results = LongFormRecogniser(StopsAtAPause(NbestSettings())).recognise([fluent, fluent, pausing])
    assert [(each.piece.start, each.characters) for each in results[2:]] == [(10, 12), (11.25, 12)]
    thrice = Piece(0, np.r_[pausing.samples, silence(0.4), second], ((0, 1), (1.5, 2.5), (2.9, 3.9)))
    alone = LongFormRecogniser(StopsAtAPause(NbestSettings())).recognise([thrice])
    assert [each.characters for each in alone] == [12, 12, 12]


@pytest.mark.parametrize(
    ("seconds", "german", "english", "language"),
    [(4, 0.9, 0.02, "de"), (4, 0.6, 0.2, "en"), (4, 0.3, 0.01, "en"), (1, 0.9, 0.02, "en"), (6, 0.4, 0.3, "de")],
)
def test_a_sentence_that_is_clearly_in_another_language_stays_in_it(seconds, german, english, language):
    class Identifies(FakeFirstPass):
        def recognise(self, clips, language=None, expected=()):
            detected = [{"de": german, "en": english} if clip.any() else {"en": 1.0} for clip in clips]
            return [
                Recognition((Hypothesis("text"),), language or max(each, key=each.get), language_probabilities=each)
                for each in detected
            ]

    main, other = Piece(0, silence(8), ((0, 8),)), Piece(9, silence(seconds) + 1, ((9, 9 + seconds),))
    results = LongFormRecogniser(Identifies(NbestSettings())).recognise([main, other, main])
    assert [each.recognition.language for each in results] == ["en", language, "en"]


@pytest.fixture
def recognised(fakes, monkeypatch):
    """A list that gains every clip that the first pass is given."""
    given, recognise = [], FakeFirstPass.recognise

    def recorded(self, clips, language=None, expected=()):
        given.extend(clips)
        return recognise(self, clips, language)

    monkeypatch.setattr(FakeFirstPass, "recognise", recorded)
    return given


def times(transcript):
    return np.array([(segment.start, segment.end) for segment in transcript.segments])


class Pipe(io.RawIOBase):
    """It cannot seek."""

    def __init__(self, content):
        self.readinto = io.BytesIO(content).readinto


@pytest.mark.parametrize(
    "form",
    [
        lambda samples, path: {"audio": path.read_bytes()},
        lambda samples, path: {"audio": io.BytesIO(path.read_bytes())},
        lambda samples, path: {"audio": Pipe(path.read_bytes())},
        lambda samples, path: {"audio": write_audio(path, samples * 32768, "pcm_f32le")},
        lambda samples, path: {"audio": torch.tensor(samples, requires_grad=True)[None]},
        lambda samples, path: {"audio": torch.tensor(samples).bfloat16()},
        lambda samples, path: {"audio": samples.astype(float) * 32768},
        lambda samples, path: {"audio": (samples * 32767).astype(np.int16)},
        lambda samples, path: {"audio": np.stack([samples, -samples], axis=1)},
        lambda samples, path: {"audio": np.stack([samples.repeat(3)] * 2), "sample_rate": 48000},
    ],
    ids=["bytes", "file", "pipe", "loud file", "tensor", "bf16", "loud array", "int16", "inverted", "48 kHz"],
)
def test_every_form_of_audio_reaches_the_first_pass_alike(recognised, clips, tmp_path, form):
    samples, service = with_pauses(clips[:1], 1), Transcriber(language="en")
    expected = service.transcribe(samples)
    transcript = service.transcribe(**form(samples, write_audio(tmp_path / "a.wav", samples)))
    assert transcript.duration == expected.duration
    assert times(transcript) == pytest.approx(times(expected), abs=0.07)
    plain, other = recognised
    assert np.linalg.norm(other) == pytest.approx(np.linalg.norm(plain), rel=0.05)


@pytest.mark.parametrize(
    ("audio", "options", "message"),
    [
        (np.zeros((2, 2, 99)), {}, "shape"),
        (np.zeros((80, 300)), {}, "shape"),
        (np.zeros(99, np.uint8), {}, "not uint8"),
        (np.full(99, np.nan), {}, "not numbers"),
        (silence(1), {"sample_rate": 44.1}, "such as 44100"),
        (silence(1), {"track": 1}, "an array has none"),
        (silence(1), {"channels": "both"}, "mix or split"),
        ("a.wav", {"sample_rate": 8000}, "a file states its own"),
        (b"not audio", {}, "not an audio file"),
        (b"", {}, "not an audio file"),
        (io.StringIO("text"), {}, "'rb'"),
        (io.BytesIO(), {}, "nothing left to read"),
        ([0.0, 0.1], {}, "not list"),
    ],
)
def test_audio_that_cannot_be_used_is_refused_with_the_cause(fakes, audio, options, message):
    with pytest.raises(WlError, match=message):
        transcribe(audio, **options)


@pytest.mark.parametrize("pause", [0.4, 2])
def test_a_quiet_stretch_is_found_and_amplified_and_the_rest_is_untouched(recognised, clips, pause):
    first, second, third = clips
    loud = times(transcribe(with_pauses(clips, pause), language="en"))
    recognised.clear()
    quiet = times(transcribe(with_pauses([first, second / 300, third], pause), language="en"))
    assert np.diff(quiet).sum() == pytest.approx(np.diff(loud).sum(), abs=0.6)
    given = np.concatenate(recognised)
    assert first[8000:-8000].tobytes() in given.tobytes()
    shape = second[len(second) // 2 :][:8000]
    size = 1 << 19
    matches = np.fft.irfft(np.fft.rfft(given, size) * np.fft.rfft(shape, size).conj())
    assert matches.max() / (shape @ shape) > 0.25  # the gain at which it arrives
    assert np.corrcoef(given[matches.argmax() :][:8000], shape)[0, 1] > 0.99


def test_subtitles_of_a_video_with_late_audio_follow_its_clock(wl, clips):
    write_audio(Path("late.mp4"), clips[0], "aac", video=True, times=lambda time: time + 5)
    assert wl("late.mp4 -f srt").stdout.splitlines()[1].startswith("00:00:05")


def test_a_damaged_recording_is_transcribed_and_its_loss_is_reported_once(wl, clips):
    spoil(write_audio(Path("a.m4a"), with_pauses(clips[:1], 2), "aac"), 1, 1.5)
    result = wl("a.m4a -f json")
    record = json.loads(result.stdout)
    assert result.exit_code == 0 and result.stderr.count("damaged or missing from 1.0") == 1
    assert record["lost"] == [pytest.approx([1, 1.5], abs=0.1)]
    assert record["segments"][0]["start"] == pytest.approx(2, abs=0.4)


def test_a_track_can_be_chosen(wl, clips):
    write_tracks(Path("a.mkv"), [(silence(1), "Director", "comment"), (clips[0], "Film", "default")])
    default, chosen = wl("a.mkv --language en"), wl("a.mkv --track 0")
    assert default.stdout == "said in en\n" and re.search("using audio track 1.*--track", default.stderr)
    assert (chosen.stdout, chosen.stderr) == ("", "a.mkv: no speech found\n")
    assert "has no audio track 2; it has 0 (Director, comment), 1" in wl("a.mkv --track 2").stderr


def test_a_call_is_split_into_its_sides_without_their_crosstalk_and_labelled_in_every_format(wl, clips):
    left = with_pauses([0 * clips[0], clips[1], 0 * clips[2]], 1)
    right = with_pauses([clips[0], 0 * clips[1], clips[2]], 1)
    write_audio(Path("call.wav"), np.array([left + right / 30, right + np.roll(left, 800) / 30]), layout="stereo")
    assert wl("call.wav --channels split --language en -f txt -f json -f srt -f vtt -o .").exit_code == 0
    assert [segment["channel"] for segment in json.loads(Path("call.json").read_text())["segments"]] == [1, 0, 1]
    for form, label in (("txt", r"\[channel (.)\] "), ("srt", r"\[channel (.)\] "), ("vtt", "<v channel (.)>")):
        assert re.findall(f"(?m)^{label}said in en$", Path(f"call.{form}").read_text()) == ["1", "0", "1"]
    assert "channel" not in wl("call.wav").stdout
    assert wl("a/talk.flac --channels split --language en").stdout == "[channel 0] said in en\n"


def test_a_run_brings_its_own_first_pass_and_json_shows_both_passes(wl):
    record = json.loads(wl("a/talk.flac --model run --format json").stdout)
    [segment] = record["segments"]
    assert (record["asr"], record["text"]) == ("trained-asr", "heard by trained-encoder")
    assert (segment["first_pass"], segment["corrected"], segment["confidence"]) == ("said in de", record["text"], 0.9)
    assert [word["text"] for word in segment["words"]] == record["text"].split()


def test_an_encoder_that_changed_since_training_is_refused(fakes, monkeypatch):
    monkeypatch.setattr(FakeFirstPass.encoder, "encoder_fingerprint", "other")
    with pytest.raises(WlError, match=r"weights other.*weights same"):
        transcribe(silence(1), "run")


def test_options_override_the_run(wl):
    record = json.loads(wl("a/talk.flac --model run --format json --asr other --language auto").stdout)
    assert (record["asr"], record["segments"][0]["language"]) == ("other", "cy")


def test_bad_files_are_named_and_the_others_are_kept_apart(wl):
    Path("broken.wav").write_text("not audio")
    result = wl("a/talk.flac broken.wav missing.mp3 b/talk.flac -f txt -f srt -o out")
    assert result.exit_code == 1
    assert "broken.wav: damaged" in result.stderr and "missing.mp3: No such file" in result.stderr
    assert {path.name for path in Path("out").iterdir()} == {
        f"{folder}-talk.flac.{form}" for folder in "ab" for form in ("txt", "srt")
    }


def test_an_earlier_transcript_is_replaced_only_when_asked(wl):
    assert wl("a/talk.flac -o out --language en").exit_code == 0
    assert wl("b/talk.flac -o out --language fr").exit_code == 1
    assert Path("out/talk.txt").read_text() == "said in en\n"
    assert wl("b/talk.flac -o out --language fr --overwrite").exit_code == 0
    assert Path("out/talk.txt").read_text() == "said in fr\n"


def test_several_recordings_on_standard_output_can_be_told_apart(wl):
    assert wl("a/talk.flac b/talk.flac").stdout.splitlines()[::2] == ["==> a/talk.flac <==", "==> b/talk.flac <=="]
    lines = wl("a/talk.flac b/talk.flac -f json").stdout.splitlines()
    assert [json.loads(line)["audio"] for line in lines] == ["a/talk.flac", "b/talk.flac"]
    assert "-o" in str(wl("a/talk.flac b/talk.flac -f srt").exception)


@pytest.mark.pretrained
def test_whisper_transcribes_a_recording_and_times_each_word_within_its_own_clip(clips):
    transcript = transcribe(with_pauses(clips, 0.1), asr="openai/whisper-tiny", word_times=True)
    reference = " ".join(row.text for row in QUERIES)
    assert word_errors(reference, basic(transcript.text)) < len(reference.split()) / 2
    assert {segment.language for segment in transcript.segments} == {"en"}
    timed = [word for segment in transcript.segments for word in segment.words]
    ends = np.cumsum([0.1 + len(clip) / SAMPLE_RATE for clip in clips])
    for row, clip, end in zip(QUERIES, clips, ends, strict=True):
        inside = [word for word in timed if end - len(clip) / SAMPLE_RATE - 0.2 < word.start < word.end < end + 0.2]
        assert len(inside) == pytest.approx(len(row.text.split()), abs=2)
