"""`wl evaluate --reference`: transcripts and references in files of their own."""

import json
import random
import subprocess
import sys
from itertools import product
from pathlib import Path

import pytest
from typer.testing import CliRunner

import wl
from wl.cli import app
from wl.data.readers import holds_lists, join_lists
from wl.scoring.alternatives import closest_wording
from wl.scoring.errors import word_errors
from wl.scoring.normalize import basic
from wl.transcription.formats import render
from wl.transcription.transcript import Format, Segment, Transcript, Word

SAID = {"ann_1": "show me flights to boston", "ann_2": "show fares", "bob_1": "what is the fare to denver"}
WRITTEN = {"ann_1": "show me fights to boston", "ann_2": "", "bob_1": "what is the the fare to denver"}
EDITS = (13, 1, 2, 1)  # words, substitutions, deletions, insertions


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name, *lines):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    return name


def saved(side, form, texts):
    """Formats with ids are written in another order on each side."""
    items = list(texts.items())[:: -1 if side == "hyp" else 1]
    match form:
        case "lines":
            return write(f"{side}.txt", *texts.values())
        case "kaldi":
            return write(f"{side}.txt", *(f"{key} {text}" for key, text in items))
        case "headless":
            return write(f"{side}.tsv", *(f"{key}\t{text}" for key, text in items))
        case "trn":
            return write(f"{side}.trn", *(f"{text} ({key})" for key, text in items))
        case "unnamed trn":
            return write(f"{side}.filt", *(f"{text} ({key.upper()})" for key, text in items))
        case "table":
            return write(f"{side}.csv", "My results", "ID;Text", *(f"{key};{text}" for key, text in items))
        case "manifest":
            rows = (json.dumps({"audio": f"wav/{key}.wav", "text": text}) for key, text in items)
            return write(f"{side}.jsonl", *rows)
        case "kaldi folder":
            write(f"{side}/text", *(f"{key} {text}" for key, text in items))
        case "folder":
            for key, text in items:
                write(f"{side}/{key}.txt", text)
    return side


def edits(report):
    score = report.systems["first_pass"]
    return report.words, score.substitutions, score.deletions, score.insertions


NAMED = ["kaldi", "headless", "trn", "unnamed trn", "table", "manifest", "kaldi folder", "folder"]


@pytest.mark.parametrize("written", NAMED)
def test_any_two_formats_with_ids_give_one_result(written):
    hypotheses = saved("hyp", written, WRITTEN)
    for number, said in enumerate(NAMED):
        report = wl.evaluate(hypotheses, reference=saved(f"ref{number}", said, SAID))
        assert (edits(report), list(report.systems)) == (EDITS, ["first_pass"]), said
        assert not [note for note in report.notes if "order" in note or "left out" in note]


@pytest.mark.parametrize("said", ["lines", "kaldi", "trn", "manifest"])
def test_plain_lines_pair_by_order_and_say_so(said):
    report = wl.evaluate(saved("hyp", "lines", WRITTEN), reference=saved("ref", said, SAID))
    assert edits(report) == EDITS
    assert "by their order" in report.notes[0]


def test_lists_of_strings_need_no_files():
    assert edits(wl.evaluate(WRITTEN.values(), reference=SAID.values())) == EDITS


@pytest.mark.parametrize("form", ["lines", "kaldi", "trn", "table"])
@pytest.mark.parametrize(
    "change",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: "\n" + text.replace("\n", " \n\n"),
        lambda text: text.replace(" ", "\t").rstrip(),
        str.upper,
    ],
)
def test_references_as_people_save_them(form, change):
    written = WRITTEN | {"ann_2": "um"}
    path = Path(saved("ref", form, SAID))
    path.write_bytes(change(path.read_text()).encode())
    assert edits(wl.evaluate(saved("hyp", form, written), reference=path)) == (13, 2, 1, 1)


def test_missing_ids_are_named_and_only_missing_hypotheses_count():
    written = {"ann_1": WRITTEN["ann_1"], "bob_1": WRITTEN["bob_1"], "eve_9": "hello"}
    report = wl.evaluate(saved("hyp", "kaldi", written), reference=saved("ref", "trn", SAID))
    assert edits(report) == EDITS
    assert report.notes == [
        "Missing from hyp.txt, so every word counts as deleted (1): 'ann_2'.",
        "No reference in ref.trn, so left out (1): 'eve_9'.",
    ]


@pytest.mark.parametrize(
    ("written", "said", "words"),
    [
        (["hello word"], ["hello world"], 2),
        (["good day", "see you"], ["good day", "see you"], 4),
        (["yes", "no"], ["yes", "go"], 2),
        (["21st of may", "3rd of june"], ["21st of may", "3rd of june"], 6),
        (["1 2 3", "1 5 6", "7 8"], ["1 2 3", "1 5 6", "7 9"], 8),
        (["我有3个 苹果", "他有4个 梨"], ["我有3个 苹果", "他有4个 梨"], 11),
        (["3 c", "1 a", "2 b"], ["1 a", "2 b", "3 c"], 3),
        (["84-121-0001", "84-121-0000"], ["84-121-0000 go", "84-121-0001 do you hear"], 4),
        (["u1 dial 5 5 5"], ["u1 dial 5 5 5"], 4),
        (["thanks (laughs)"], ["thanks (laughs)"], 2),
    ],
)
def test_ids_are_told_from_words(written, said, words):
    assert wl.evaluate(write("hyp.txt", *written), reference=write("ref.txt", *said)).words == words


@pytest.mark.parametrize(
    ("written", "said", "message", "pair_by", "words"),
    [
        (["bob b", "ann a"], ["ann a", "bob b"], "cannot tell whether.*'bob'", "id", 2),
        (["4 5 6", "7 8 9"], ["4 5 6", "7 8 9"], "cannot tell whether", "line", 6),
        (["a b", "c", "d"], ["a", "b c d"], "hyp.txt has 3 lines, but ref.txt has 2 lines", "file", 4),
        (["a b"], ["SPEAKER_00: a", "SPEAKER_00: b"], "duplicate id", "file", 2),
        (["a", "", "a b"], ["a", "a b", ""], "line 2 is blank in only one", "line", 3),
        (["u1 a", "u2 b"], ["intro c", "u1 a", "u2 b"], "ref.txt, line 1: starts with 'intro'", "id", 3),
    ],
)
def test_what_the_files_leave_open_is_refused_until_told(written, said, message, pair_by, words):
    write("hyp.txt", *written), write("ref.txt", *said)
    with pytest.raises(wl.WlError, match=f"{message}.*--pair-by {pair_by}"):
        wl.evaluate("hyp.txt", reference="ref.txt")
    assert wl.evaluate("hyp.txt", reference="ref.txt", pair_by=pair_by).words == words


@pytest.mark.parametrize(
    ("name", "lines", "message"),
    [
        ("ref.txt", ["ann_1 a", "ann_1 b"], "line 2: duplicate id 'ann_1'"),
        ("ref.txt", ["x_1 a", "x_2 b"], r"no id is in both hyp.trn \('bob_1', .*ref.txt \('x_1'"),
        ("ref.txt", [], "ref.txt: holds no transcripts"),
        ("ref.trn", ["Results", "a (ann_1)"], r"line 1: expected words \(ID\)"),
        ("ref.trn", ["{ a / { b / c } } (ann_1)"], "'ann_1': its braces are nested"),
        ("ref.stm", ["talk A ann 2,5 3,0 a"], "line 1: expected FILE CHANNEL SPEAKER START END"),
        ("ref.stm", ["talk A ann 2.5 1.0 a"], "line 1: end .* is before start"),
        ("ref.jsonl", ['{"id": "ann_1", "hypotheses": ["a"]}'], "no row has a reference"),
        ("ref.wav", ["RIFF"], "is a recording"),
        ("ref/notes.md", ["a"], "holds no transcripts"),
    ],
)
def test_faulty_references_are_refused_with_the_cause(name, lines, message):
    with pytest.raises(wl.WlError, match=message):
        wl.evaluate(saved("hyp", "trn", WRITTEN), reference=Path(write(name, *lines)).parts[0])


STM = [
    ";; a comment",
    "call A ann 0.0 2.0 <o,f0,female> good morning",
    "call A gap 2.0 4.0 ignore_time_segment_in_scoring",
    "call A ann 5.0 6.0 (uh) { okay / ok } then",
    "call B bob 0.5 1.5 hello",
    "lost A eve 0.0 1.0 never heard",
]


def test_ctm_words_go_to_stm_segments_by_their_middles():
    words = {"0.1 0.5": "good", "1.7 0.5": "morning", "1.9 0.4": "noise", "4.2 0.2": "ok", "7.0 0.5": "then"}
    ctm = [f"call A {times} {word} 0.9" for times, word in words.items()]
    write("hyp.ctm", "other A 0.0 1.0 hi", "CALL b 0.6 0.3 yellow", *reversed(ctm))
    report = wl.evaluate("hyp.ctm", reference=write("ref.stm", *STM))
    assert (edits(report), report.utterances, report.speakers) == ((7, 1, 2, 0), 4, 3)
    assert [note.split(": ")[-1] for note in report.notes] == ["'lost a'.", "'other a'."]


def test_a_ctm_of_utterances_pairs_with_their_ids():
    lines = (f"{key} 1 {at}.0 0.5 {word}" for key, text in WRITTEN.items() for at, word in enumerate(text.split()))
    assert edits(wl.evaluate(write("hyp.out", *lines), reference=saved("ref", "kaldi", SAID))) == EDITS


def test_the_closest_wording_is_the_best_of_all_combinations():
    generator = random.Random(0)

    def phrase(most):
        return " ".join(generator.choices("abc", k=generator.randint(0, most)))

    for _ in range(200):
        slots = [[phrase(2) for _ in range(generator.randint(1, 3))] for _ in range(4)]
        marked = (f"{{ {' / '.join(each or '@' for each in slot)} }}" if slot[1:] else slot[0] for slot in slots)
        hypothesis, wordings = phrase(6), {basic(" ".join(choice)) for choice in product(*slots)}
        closest = basic(closest_wording(" ".join(marked), hypothesis, basic))
        assert closest in wordings
        assert word_errors(closest, hypothesis) == min(word_errors(wording, hypothesis) for wording in wordings)


def transcribed(name, form, *sentences, channel=None):
    segments = []
    for start, text in enumerate(sentences):
        words = tuple(Word(f" {word}", start * 9 + at, start * 9 + at + 1) for at, word in enumerate(text.split()))
        segments.append(Segment(start * 9, start * 9 + 8, "en", "untuned", text, words=words, channel=channel))
    return write(f"out/{name}.{form}", render(Transcript(Path(f"{name}.mp3"), 99, "asr", tuple(segments)), form))


@pytest.mark.parametrize("channel", [None, 1])
@pytest.mark.parametrize("form", Format)
def test_a_folder_from_wl_transcribe_against_the_recordings_own(form, channel):
    transcribed("talk", form, "Show me fights to Boston.", "What is the the fare to Denver?", channel=channel)
    write("recordings/talk.en.srt", "1", "00:00:01,000 --> 00:00:09,000", *SAID.values())
    write("recordings/talk.mp3", "audio"), write("recordings/talk.info.json", '{"title": "A talk"}')
    write("recordings/other.mp3", "audio"), write("recordings/other.txt"), write("recordings/LICENSE.txt", "Use it")
    report = wl.evaluate("out", reference="recordings")
    assert edits(report) == EDITS
    assert [note.split(": ")[-1] for note in report.notes] == ["'other'.", "'LICENSE'."]
    assert edits(wl.evaluate(f"out/talk.{form}", reference="recordings/talk.en.srt")) == EDITS


@pytest.mark.parametrize("hypotheses", ["out", "out/talk.txt"])
def test_whole_recordings_against_references_in_segments(hypotheses):
    transcribed("talk", "txt", "Show me fights to Boston. What is", "the the fare to Denver?")
    timed = list(enumerate(SAID.values()))[::-1]
    write("ref.stm", *(f"talk 1 ann {at}.0 {at}.9 {text}" for at, text in timed))
    write("ref.jsonl", *(json.dumps({"audio": "wav/talk.flac", "start": at, "text": text}) for at, text in timed))
    assert [edits(wl.evaluate(hypotheses, reference=name)) for name in ("ref.stm", "ref.jsonl")] == [EDITS, EDITS]


def test_wls_own_rows_keep_their_systems_and_take_the_new_references():
    rows = ({"id": key, "text": "old", "hypotheses": [WRITTEN[key], SAID[key]], "corrected": SAID[key]} for key in SAID)
    write("rows.jsonl", *(json.dumps(row) for row in rows if row["id"] != "ann_2"))
    report = wl.evaluate("rows.jsonl", reference=saved("ref", "kaldi", SAID))
    assert {name: score.errors for name, score in report.systems.items()} == {
        "first_pass": 4,
        "corrected": 2,
        "oracle": 2,
    }


def command(*arguments):
    return CliRunner().invoke(app, ["evaluate", *arguments], catch_exceptions=False)


def test_the_command_writes_its_files_and_reads_its_own_trn_back():
    write("ref.jsonl", *(json.dumps({"id": key, "speaker": "a-b c", "text": text}) for key, text in SAID.items()))
    command(saved("hyp", "kaldi", WRITTEN), "--reference", "ref.jsonl", "--trn", "trn", "--html", "page.html")
    assert "fights" in Path("page.html").read_text()
    for reference in ("ref.jsonl", "trn/reference.trn"):
        assert edits(wl.evaluate("trn/first_pass.trn", reference=reference)) == EDITS
    with pytest.raises(wl.WlError, match="is the input"):
        command("hyp.txt", "--reference", "trn/reference.trn", "--trn", "trn")


def test_several_systems_share_a_reference_and_csv_hides_no_missing_id():
    systems = saved("hyp", "kaldi", WRITTEN), saved("best", "trn", {"ann_1": SAID["ann_1"]})
    result = command(*systems, "--reference", saved("ref", "kaldi", SAID), "--csv")
    assert [line.split(",")[7] for line in result.stdout.splitlines()[1:3]] == ["4", "8"]
    assert "'ann_2', 'bob_1'" in result.stderr


def test_scoring_subtitles_imports_no_torch():
    program = "import sys; from wl.cli import app; app(standalone_mode=False); sys.exit('torch' in sys.modules)"
    arguments = "evaluate", transcribed("talk", "vtt", "a b"), "--reference", write("ref.txt", "a c")
    assert b"50.00" in subprocess.check_output([sys.executable, "-c", program, *arguments])


LISTS = {"sp-1": [f"go to {city} now" for city in "abcdefghijk"], "sp-2": ["", "no"]}
RANKED = [(key, rank, text) for key, texts in LISTS.items() for rank, text in enumerate(texts, 1)]


def kaldi_lists(name):
    return write(name, *sorted(f"{key}-{rank} {text}" for key, rank, text in RANKED if key == "sp-1" or "/" in name))


def espnet_lists():
    for key, rank, text in RANKED:
        folder = f"decode/logdir/output.{key[-1]}/{rank}best_recog"
        write(f"{folder}/text", f"{key} {text}")
        write(f"{folder}/score", f"{key} tensor(-{rank}.5000, device='cuda:0')")
    write("decode/text", "sp-1 go to a now")
    return "decode"


def test_kaldis_and_espnets_lists_are_read_in_rank_order():
    kaldi_lists("nbest/archives.1/words_text")
    for path in ("nbest", "nbest/archives.1/words_text", espnet_lists()):
        rows = join_lists([wl.Row("sp-1"), wl.Row("sp-2")], Path(path))
        assert holds_lists(path)
        assert {row.id: [text for text, _ in row.hypotheses] for row in rows} == LISTS
    assert ([score for _, score in rows[1].hypotheses], rows[0].text) == ([-1.5, -2.5], None)


def test_toolkit_lists_are_scored_against_references_beside_them_or_given():
    references = write("decode/reference", "sp-1 go to k now", "sp-2 no")
    for report in (wl.evaluate(espnet_lists()), wl.evaluate("decode", reference=references)):
        assert report.wers == {"first_pass": 40, "oracle": 0}
    report = wl.evaluate(kaldi_lists("nbest.txt"), reference=write("ref.txt", "sp-1 go to k now"))
    assert report.wers == {"first_pass": 25, "oracle": 0}


def test_numbered_utterances_are_not_taken_for_a_list():
    path = write("text.txt", "ann-1 good morning", "ann-2 see you later")
    assert wl.evaluate(path, reference=path).utterances == 2
    with pytest.raises(wl.WlError, match="read as different utterances"):
        wl.read_rows(path)


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["u-1 1043 77", "u-2 1043 78"], "int2sym"),
        (["u-2 a b", "u-3 a c"], "has a hypothesis 2, but no first"),
        (["u-1 a b", "u-2 a c", "total 2"], "line 3: expected an id with its rank"),
    ],
)
def test_faulty_kaldi_lists_are_refused(lines, message):
    with pytest.raises(wl.WlError, match=message):
        wl.read_rows(write("nbest.txt", *lines))
