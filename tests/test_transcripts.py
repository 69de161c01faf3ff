"""Reading .txt, .srt and .vtt transcripts as people save them."""

import pytest

from wl.data.transcripts import Cue, read_cues, read_transcript, transcript_beside
from wl.schema.errors import WlError

SRT = """1
00:00:01,000 --> 00:00:02,500
{\\an8}<i>It was</i>
1984.

2
00:00:03,000 --> 00:00:04,000
[door slams]
(sighs)

3
01:00:05,000 --> 01:00:06,000
- MARY: Who's there?
- Tom &amp; me (I think).
"""
VTT = """WEBVTT - a title

NOTE not spoken

intro
00:01.000 --> 00:02.500 align:start
<v.loud Ann Lee>Dobrý <c>den</c>.</v>

00:03.000 --> 00:04.000
<v Bo>你好
世界 ok
"""
ROLLING = (
    "WEBVTT\n\n00:00.000 --> 00:02.000\n \nno<00:00:01.000><c> no</c>\n\n00:02.000 --> 00:02.010\nno no\n \n\n"
    "00:02.010 --> 00:04.000\nno no\nyes\n\n00:04.000 --> 00:05.000\nyes\n"
)


@pytest.fixture
def saved(tmp_path):
    def save(content, name):
        (tmp_path / name).write_bytes(content.encode())
        return tmp_path / name

    return save


@pytest.mark.parametrize(
    "resave",
    [str, lambda text: "\ufeff" + text.replace("\n", "\r\n"), lambda text: "\n" + text.replace("\n\n", "\n \n\n")],
)
def test_subtitles_give_spoken_words_with_times_and_speakers(saved, resave):
    assert read_cues(saved(resave(SRT), "a.SRT")) == [
        Cue("It was 1984.", None, 1.0, 2.5),
        Cue("Who's there? Tom & me (I think).", None, 3605.0, 3606.0, "MARY"),
    ]
    assert read_cues(saved(resave(VTT), "a.vtt")) == [
        Cue("Dobrý den.", None, 1.0, 2.5, "Ann Lee"),
        Cue("你好世界 ok", None, 3.0, 4.0, "Bo"),
    ]


def test_rolling_captions_give_each_line_once_and_keep_a_real_repeat(saved):
    assert read_transcript(saved(ROLLING, "a.vtt")) == "no no yes yes"


def test_text_loses_labels_and_stamps_but_not_speech_that_looks_like_them(saved):
    text = "[00:01:02] Anna: Hello.\n\nSpeaker 2: At\n10:30 sharp.\nAnna: Yes [laughs] -5.\n0:15\nWarning: hot.\n"
    assert read_cues(saved(text.replace("[00:01:02]", "(00:01:02)"), "a.txt")) == read_cues(saved(text, "b.txt"))
    assert [(cue.line, cue.speaker, cue.text) for cue in read_cues(saved(text, "a.txt"))] == [
        (1, "Anna", "Hello."),
        (3, "Speaker 2", "At"),
        (4, "Speaker 2", "10:30 sharp."),
        (5, "Anna", "Yes -5."),
        (7, "Anna", "Warning: hot."),
    ]


@pytest.mark.parametrize(
    ("content", "name", "cause"),
    [
        (VTT.replace("00:03.000", "stray\n\n00:03.000"), "a.vtt", "00:03.000 --> 00:04.000"),
        (SRT.replace("-->", "->", 1), "a.srt", "00:00:01,000 ->"),
        ("Only words.", "a.srt", "rename it to .txt"),
    ],
)
def test_a_faulty_subtitle_is_named_and_never_skipped(saved, content, name, cause):
    with pytest.raises(WlError, match=cause):
        read_cues(saved(content, name))


def test_the_transcript_beside_a_recording(saved):
    recording = saved("", "talk [1].mp3")
    saved("", "talk [1].part2.txt")
    assert transcript_beside(recording) is None
    english = saved("", "talk [1].en-US.vtt")
    assert transcript_beside(recording) == english
    saved("", "talk [1].de.vtt")
    with pytest.raises(WlError, match="several transcripts"):
        transcript_beside(recording)
    exact = saved("", "talk [1].SRT")
    assert transcript_beside(recording) == exact
