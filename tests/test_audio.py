import os
import re
import socket
from pathlib import Path

import numpy as np
import pytest
from sample_files import packets_of, spoil, sweep, write_audio, write_sphere, write_tracks

from wl.data import decoding
from wl.data.audio import SAMPLE_RATE, load_audio, load_clip, load_clips, spool_unseekable, stream_audio
from wl.schema.errors import WlError
from wl.schema.rows import Row

FORMATS = [
    ("a.wav", "pcm_s16le", 44100),
    ("adpcm.wav", "adpcm_ms", 16000),
    ("a.au", "pcm_mulaw", 8000),
    ("a.flac", "flac", 16000),
    ("a.mp3", "libmp3lame", 44100),
    ("a.m4a", "aac", 44100),
    ("a.aac", "aac", 44100),
    ("a.ogg", "vorbis", 44100),
    ("a.opus", "libopus", 48000),
    ("a.webm", "libopus", 48000),
    ("video.mp4", "aac", 44100),
    ("video.mkv", "libopus", 48000),
]


def loudness(samples):
    return float(np.sqrt(np.mean(samples**2)))


def lag(one, other):
    correlation = np.fft.irfft(np.fft.rfft(one, 1 << 16) * np.fft.rfft(other, 1 << 16).conj())
    return (int(correlation.argmax()) + (1 << 15)) % (1 << 16) - (1 << 15)


def load_one(path, start=None, end=None, **extra):
    (clip,) = load_clips([Row("u1", path, start, end, extra=extra)])
    return clip


@pytest.fixture
def decoded_samples(monkeypatch):
    """A list that gains the length of every block decoded."""
    lengths, decode = [], decoding.resampled

    def counted(frames):
        for block in decode(frames):
            lengths.append(len(block))
            yield block

    monkeypatch.setattr(decoding, "resampled", counted)
    return lengths


@pytest.mark.parametrize("layout", ["stereo", "7.1"])
def test_a_second_at_44_khz_is_16000_mono_samples_as_loud(tmp_path, layout):
    samples = load_audio(write_audio(tmp_path / "a.wav", sweep(1, 44100), rate=44100, layout=layout))
    assert (samples.shape, samples.dtype) == ((16000,), np.float32)
    assert loudness(samples) == pytest.approx(loudness(sweep(1)), rel=0.01)


@pytest.mark.parametrize(("name", "codec", "rate"), FORMATS)
def test_segments_in_any_order_lie_within_a_millisecond_of_the_whole_file(tmp_path, name, codec, rate, capsys):
    layout = "mono" if name == "a.mp3" else "stereo"  # PyAV's MP3 encoder fails to flush this tone in stereo
    path = write_audio(tmp_path / name, sweep(12, rate), codec, rate, layout, video=name.startswith("video"))
    whole = load_audio(path)
    assert len(whole) == pytest.approx(12 * SAMPLE_RATE, abs=0.1 * SAMPLE_RATE)
    rows = [Row(str(start), path, start, start + 1) for start in (9.13, 0.3, 5.77, 0.0, 1.0, 10.9, 1.7)]
    for row, clip in zip(rows, load_clips(rows), strict=True):
        assert len(clip) == SAMPLE_RATE
        assert abs(lag(clip, whole[round(row.start * SAMPLE_RATE) :][:SAMPLE_RATE])) <= 16
        np.testing.assert_allclose(clip, load_one(path, row.start, row.end), atol=1e-4)
    assert not capsys.readouterr().err


@pytest.mark.parametrize("version", [None, 1, 2])
def test_sphere_decodes_exactly_with_or_without_shorten(tmp_path, version):
    samples = (sweep(3.01) * 32767).astype(np.int16)
    path = write_sphere(tmp_path / "e000e1ss.wav", samples, version)
    np.testing.assert_array_equal(load_audio(path) * 32768, samples)
    np.testing.assert_array_equal(load_one(path, 2, 2.5) * 32768, samples[32000:40000])


@pytest.mark.parametrize(("name", "codec"), [("long.opus", "libopus"), ("long.aac", "aac")])
def test_shuffled_segments_over_many_calls_do_not_decode_the_file_again(tmp_path, decoded_samples, name, codec):
    path = write_audio(tmp_path / name, sweep(120), codec)
    rows = [Row(str(start), path, start, start + 5.0) for start in np.random.default_rng(0).permutation(23) * 5.0]
    clips = [clip for first in range(0, len(rows), 3) for clip in load_clips(rows[first : first + 3])]
    assert [len(clip) for clip in clips] == [5 * SAMPLE_RATE] * len(rows)
    assert sum(decoded_samples) < 1.5 * 120 * SAMPLE_RATE


def test_a_long_file_streams_in_small_blocks_and_is_refused_as_a_clip_unread(tmp_path, decoded_samples):
    path = write_audio(tmp_path / "long.wav", sweep(200))
    assert "id u1" in str(error := load_one(path))
    assert "200.00 s long, over the limit of 30 s" in str(error)
    assert sum(decoded_samples) < 32 * SAMPLE_RATE
    assert max(map(len, stream_audio(path))) <= SAMPLE_RATE
    assert "34.00 s long" in str(load_one(path, 10, 44))
    assert len(load_one(path, 10.1, 40.1)) == len(load_one(path, 170)) == 30 * SAMPLE_RATE


@pytest.mark.parametrize(
    ("content", "cause"),
    [(None, "No such file"), (b"", "not an audio file"), (b"RIFF" + bytes(99), "not an audio file")],
)
def test_one_bad_file_in_ten_is_named_and_the_rest_are_kept(tmp_path, content, cause):
    rows = [Row(f"u{n}", write_audio(tmp_path / f"{n}.wav", sweep(0.1 * (n + 1)))) for n in range(10)]
    rows[4].audio.unlink()
    if content is not None:
        rows[4].audio.write_bytes(content)
    clips = list(load_clips(rows))
    error = clips.pop(4)
    assert isinstance(error, WlError)
    assert all(part in str(error) for part in ("id u4", "4.wav", cause))
    assert [len(clip) for clip in clips] == [1600 * (n + 1) for n in range(10) if n != 4]


def test_a_segment_past_the_end_is_an_error_unless_by_rounding(tmp_path):
    path = write_audio(tmp_path / "a.flac", sweep(3), "flac")
    assert len(load_one(path, 2, 3.2)) == SAMPLE_RATE
    assert "ends at 3.00 s" in str(load_one(path, 2, 5))
    assert "ends before the clip starts" in str(load_one(path, 4, 5))


def test_files_with_no_usable_samples_say_why(tmp_path):
    assert "is empty" in str(load_one(write_sphere(tmp_path / "a.sph", np.zeros(0, np.int16))))
    assert "not numbers" in str(load_one(write_audio(tmp_path / "a.wav", sweep(1) * np.nan, "pcm_f32le")))
    assert "none of its audio" in str(load_one(spoil(write_audio(tmp_path / "a.m4a", sweep(1), "aac"), -1, 9)))


def test_joined_mp3_files_decode_whole_though_their_rates_differ(tmp_path, capsys):
    parts = [write_audio(tmp_path / f"{rate}.mp3", sweep(2, rate), "libmp3lame", rate) for rate in (44100, 16000)]
    (tmp_path / "both.mp3").write_bytes(b"".join(part.read_bytes() for part in parts))
    assert len(load_audio(tmp_path / "both.mp3")) == pytest.approx(4 * SAMPLE_RATE, rel=0.06)
    assert not capsys.readouterr().err


@pytest.mark.parametrize("name", ["take:1.wav", "100%d.wav", "pipe:0", "señor ü.wav"])
def test_odd_file_names_are_only_names(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    write_audio(tmp_path / "a.wav", sweep(1)).rename(name)
    assert len(load_audio(Path(name))) == SAMPLE_RATE


def test_no_path_or_playlist_leads_to_another_file_or_a_server(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_audio(tmp_path / "other.mp3", sweep(1), "libmp3lame")
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/a.mp3"
        playlist = "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{}\n#EXT-X-ENDLIST\n"
        Path("remote.m3u8").write_text(playlist.format(url))
        Path("local.m3u8").write_text(playlist.format("other.mp3"))
        Path("script.wav").write_text("ffconcat version 1.0\nfile other.mp3\n")
        for name in ("remote.m3u8", "local.m3u8", "script.wav", url, "concat:other.mp3|other.mp3", "file:other.mp3"):
            assert isinstance(load_one(Path(name)), WlError)
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_a_fifo_or_folder_is_refused_without_waiting(tmp_path):
    os.mkfifo(tmp_path / "fifo.wav")
    assert "not a regular file" in str(load_one(tmp_path / "fifo.wav"))
    with pytest.raises(WlError, match="not a regular file"):
        load_audio(tmp_path)


def test_a_clip_just_over_the_limit_is_trimmed_to_it(tmp_path):
    path = write_audio(tmp_path / "a.wav", sweep(31))
    whole = load_audio(path)
    np.testing.assert_array_equal(load_one(path, 0, 30.04), whole[: 30 * SAMPLE_RATE])
    assert len(load_one(path, 0.96)) == len(load_one(path, 0.7)) == 30 * SAMPLE_RATE
    assert "30.40 s long" in str(load_one(path, 0.6))
    assert "30.40 s long" in str(load_one(path, 0, 30.4))


# The player's clock, and damage


def assert_sounds_like(clip, expected):
    assert abs(lag(clip, expected)) <= 16
    assert loudness(clip) == pytest.approx(loudness(expected), rel=0.1)


def reported_loss(capsys):
    [line] = capsys.readouterr().err.splitlines()
    return [float(number) for number in re.search(r"missing from (\S+) to (\S+) s", line).groups()]


@pytest.mark.parametrize(("name", "codec"), [("a.mp4", "aac"), ("a.mkv", "flac"), ("a.ts", "aac")])
def test_audio_that_starts_after_its_video_keeps_the_players_times(tmp_path, capsys, name, codec):
    path = write_audio(tmp_path / name, sweep(8), codec, video=True, times=lambda time: time + 5)
    expected = np.r_[np.zeros(5 * SAMPLE_RATE), sweep(8)]
    assert_sounds_like(load_audio(path)[4 * SAMPLE_RATE :][:32000], expected[4 * SAMPLE_RATE :][:32000])
    rows = [Row(str(start), path, start, start + 2) for start in (10, 4, 5.6)]
    for row, clip in zip(rows, load_clips(rows), strict=True):
        assert_sounds_like(clip, expected[round(row.start * SAMPLE_RATE) :][:32000])
    assert not capsys.readouterr().err


def test_a_gap_in_the_timestamps_is_silence_and_a_spliced_broadcast_has_none(tmp_path, capsys):
    path = write_audio(tmp_path / "a.mkv", sweep(8), "flac", times=lambda time: time + 20 * (time > 3))
    assert_sounds_like(load_audio(path)[-SAMPLE_RATE:], sweep(8)[-SAMPLE_RATE:])
    assert reported_loss(capsys) == pytest.approx([3, 23], abs=0.3)
    assert_sounds_like(load_one(path, 22, 25)[-SAMPLE_RATE:], sweep(8)[4 * SAMPLE_RATE :][:SAMPLE_RATE])
    path = write_audio(tmp_path / "a.ts", sweep(8), "aac", times=lambda time: time + 20 * (time > 3))
    assert len(load_audio(path)) == pytest.approx(8 * SAMPLE_RATE, rel=0.02)


@pytest.mark.parametrize(("name", "codec", "start"), [("a.m4a", "aac", 3), ("a.m4a", "aac", -1), ("a.flac", "flac", 3)])
def test_damaged_frames_are_named_and_the_rest_keeps_its_time(tmp_path, capsys, name, codec, start):
    path = spoil(write_audio(tmp_path / name, sweep(8), codec), start, 4)
    assert_sounds_like(load_audio(path)[6 * SAMPLE_RATE :][:SAMPLE_RATE], sweep(8)[6 * SAMPLE_RATE :][:SAMPLE_RATE])
    assert reported_loss(capsys) == pytest.approx([max(start, 0), 4], abs=0.4)
    assert len(load_one(path, 2, 5)) == 3 * SAMPLE_RATE
    assert "id u1" in capsys.readouterr().err
    assert len(load_one(path, 6, 7)) == SAMPLE_RATE
    assert not capsys.readouterr().err


@pytest.mark.parametrize("into_packet", [0, 20])
@pytest.mark.parametrize(("name", "codec"), [("a.m4a", "aac"), ("a.flac", "flac"), ("a.webm", "libopus")])
def test_a_file_that_was_cut_short_gives_its_beginning_and_says_so(tmp_path, capsys, name, codec, into_packet):
    path = write_audio(tmp_path / name, sweep(8), codec, **({"movflags": "faststart"} if codec == "aac" else {}))
    place = next(place for time, place, _ in packets_of(path) if time >= 5)
    path.write_bytes(path.read_bytes()[: place + into_packet])
    assert len(load_one(path)) / SAMPLE_RATE == pytest.approx(5, abs=0.3)
    assert reported_loss(capsys) == pytest.approx([5, 8], abs=0.3)


def test_the_default_track_is_used_and_named_once(tmp_path, capsys):
    path = write_tracks(tmp_path / "a.mkv", [(sweep(1), "Director", "comment"), (sweep(2), "Film", "default")])
    assert len(load_one(path)) == len(load_one(path)) == 2 * SAMPLE_RATE
    assert capsys.readouterr().err == f"{path}: using audio track 1; it has 0 (Director, comment), 1 (Film, default)\n"


# Channels and levels


def write_floats(path, *channels):
    layout = {1: "mono", 2: "stereo"}[len(channels)]
    return write_audio(path, np.array(channels, np.float32), "pcm_f32le", layout=layout)


def syllables(seconds, peak):
    tone = sweep(seconds)
    return (2 * peak * tone * np.sin(np.arange(len(tone)) / SAMPLE_RATE * 4 * np.pi) ** 4).astype(np.float32)


def test_ordinary_stereo_is_exactly_the_mean_of_its_channels(tmp_path):
    left, right = syllables(3.0001, 0.03), np.random.default_rng(0).normal(0, 0.01, 48002).astype(np.float32)
    left[-2:], right[-2:] = 0.01, -0.01
    np.testing.assert_array_equal(load_one(write_floats(tmp_path / "a.wav", left, right)), (left + right) / 2)


@pytest.mark.parametrize("inverted", [slice(None), slice(2 * SAMPLE_RATE, 4 * SAMPLE_RATE)])
def test_an_inverted_channel_does_not_cancel_the_other(tmp_path, inverted):
    left, right = sweep(6.2), sweep(6.2)
    right[inverted] *= -1
    np.testing.assert_array_equal(load_one(write_floats(tmp_path / "a.wav", left, right)), left)


@pytest.mark.parametrize(("name", "codec"), [("a.wav", "pcm_s16le"), ("a.aac", "aac")])
def test_a_row_chooses_its_channel(tmp_path, name, codec):
    path = write_audio(tmp_path / name, np.array([sweep(4), sweep(4) / 5]), codec, layout="stereo")
    gains = {0: 1, "A": 1, 1: 0.2, "1": 0.2, "1.0": 0.2, "Right": 0.2, None: 0.6, "": 0.6, "BBC One": 0.6}
    for times in ((None, None), (2, 3)):
        for channel, gain in gains.items():
            assert loudness(load_one(path, *times, channel=channel)) == pytest.approx(gain * 0.354, rel=0.1)
        assert "has no channel 2; its 2 channels are numbered from 0" in str(load_one(path, *times, channel=2))
    assert len(load_one(write_audio(tmp_path / "mono.wav", sweep(1)), channel=1)) == SAMPLE_RATE


@pytest.mark.parametrize("scale", [2**15, 2**23, 2**31])
def test_floats_at_an_integer_scale_are_brought_back(tmp_path, scale):
    np.testing.assert_array_equal(load_one(write_floats(tmp_path / "a.wav", sweep(1) * scale)), sweep(1))


def test_quiet_speech_is_amplified_even_beside_a_click(tmp_path):
    quiet = syllables(3, 0.001)
    quiet[100] = 0.9
    clip = load_one(write_floats(tmp_path / "a.wav", quiet))
    assert np.abs(clip).max() == 1
    np.testing.assert_allclose(clip[200:], syllables(3, 0.25)[200:], atol=0.01)


@pytest.mark.parametrize(
    "samples",
    [
        syllables(2, 0.02),
        syllables(2, 1.5),
        syllables(2, 0.00005),
        np.r_[np.zeros(9000), np.random.default_rng(0).normal(0, 0.001, 32000)].astype(np.float32),
    ],
    ids=["soft", "overloaded", "inaudible", "hiss"],
)
def test_other_levels_are_left_exactly_as_they_are(tmp_path, samples):
    np.testing.assert_array_equal(load_one(write_floats(tmp_path / "a.wav", samples)), samples)


def test_segments_of_files_that_cannot_seek_are_decoded_once_for_any_order(tmp_path):
    paths = [
        write_audio(tmp_path / name, sweep(6), codec) for name, codec in [("a.aac", "aac"), ("b.wav", "pcm_s16le")]
    ]
    rows = [Row(f"{path} {start}", path, start, start + 1) for start in (4, 2) for path in paths]
    spooled = spool_unseekable(rows)
    assert list(spooled) == [0, 2]
    assert all(np.array_equal(samples, load_clip(rows[index])) for index, samples in spooled.items())
