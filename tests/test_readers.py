import csv
import json
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from wl.data.hyporadise import write_hyporadise
from wl.data.jsonl import to_record, write_rows
from wl.data.readers import iter_rows, join_lists, read_rows, read_sentences
from wl.schema.errors import WlError
from wl.schema.limits import MAX_HYPOTHESES, MAX_LINE_BYTES, MAX_TEXT_CHARACTERS
from wl.schema.rows import Hypothesis, Row
from wl.storage.files import write_record

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=100)
names = st.text("abc0123456789-é", min_size=1, max_size=6)
texts = st.text(max_size=20) | st.sampled_from(["null", "NA", "007", "1e3", '"a", b; c', "a\u2028b"])
hypotheses = st.lists(st.builds(Hypothesis, texts, st.none() | st.floats(-99, 0)), max_size=4).map(tuple)
listed_rows = st.builds(Row, id=names, text=st.none() | texts, hypotheses=hypotheses)


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("rows")


@pytest.fixture
def read(tmp_path):
    def read(content, name="rows.jsonl"):
        if not isinstance(content, str | bytes):
            content = "".join(json.dumps(record) + "\n" for record in content)
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_rows(tmp_path / name)

    return read


def test_a_full_row_is_written_in_the_documented_shape_and_read_back(read, tmp_path):
    record = {
        "id": "u1",
        "audio": "wav/u1.flac",
        "start": 0.0,
        "end": 2.4,
        "speaker": "s1",
        "text": "a b",
        "hypotheses": [{"text": "a", "logprob": -1.9}, {"text": "b"}],
        "reference_removed": False,
        "encoder_hypotheses": [{"text": "c", "logprob": -1.0}],
        "corrected": "",
        "source": "llm",
        "confidence": 0.5,
        "parts": {"llm": ""},
        "room": {"size": 3},
    }
    (row,) = read([record])
    assert (row.audio, row.source, row.extra) == (tmp_path / "wav/u1.flac", "llm", {"room": {"size": 3}})
    assert list(to_record(row, tmp_path).items()) == list(record.items())
    assert to_record(row, tmp_path / "out")["audio"] == str(tmp_path / "wav/u1.flac")


@seeded
@given(rows=st.lists(listed_rows, min_size=1, max_size=4, unique_by=lambda row: row.id))
@pytest.mark.parametrize("write", [write_rows, write_hyporadise])
def test_any_rows_survive_writing_and_reading(scratch, write, rows):
    write(scratch / "rows.json", rows)
    assert read_rows(scratch / "rows.json") == rows


@seeded
@given(
    cells=st.lists(st.text("ab ,;|\"'0é", max_size=8).map(str.strip), min_size=1, max_size=4),
    separator=st.sampled_from(",;\t|"),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    title=st.sampled_from([[], [["Audio"], []], [["Recordings, March", "", ""]]]),
)
def test_a_table_reads_alike_however_it_was_saved(scratch, cells, separator, ending, encoding, quoting, title):
    with (scratch / "rows.csv").open("w", encoding=encoding, newline="") as file:
        body = [[f"00{n}", f"{n}.wav", cell] for n, cell in enumerate(cells)]
        writer = csv.writer(file, delimiter=separator, lineterminator=ending, quoting=quoting)
        writer.writerows([*title, ["ID", " Audio Path", "Text "], *body, ["", "", ""]])
    expected = [Row(f"00{n}", scratch / f"{n}.wav", text=cell) for n, cell in enumerate(cells)]
    assert read_rows(scratch / "rows.csv") == expected


values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | texts,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["text", "logprob"]), inner),
    max_leaves=4,
)
KEYS = "id audio start end offset duration speaker text hypotheses input output score corrected source parts confidence"


@settings(seeded, max_examples=400)
@given(record=st.dictionaries(st.sampled_from(KEYS.split()), values, max_size=4))
def test_any_json_gives_a_writable_row_or_one_line_that_places_the_fault(scratch, record):
    (scratch / "any.jsonl").write_text(json.dumps(record))
    try:
        write_rows(scratch / "out.jsonl", read_rows(scratch / "any.jsonl"))
    except WlError as error:
        assert "any.jsonl, line 1: " in str(error)
        assert "\n" not in str(error)
    else:
        assert len(read_rows(scratch / "out.jsonl")) == 1


def test_lists_may_differ_in_length_and_lack_scores(read):
    lists = [["a"], ["a", {"text": "b", "logprob": -2}, {"text": "c"}], [str(n) for n in range(15)]]
    rows = read([{"hypotheses": entries} for entries in lists])
    assert [row.id for row in rows] == ["rows-1", "rows-2", "rows-3"]
    assert rows[1].hypotheses == (("a", None), ("b", -2.0), ("c", None))
    assert [len(row.hypotheses) for row in rows] == [1, 3, 15]


@pytest.mark.parametrize("score_key", ["am_score", "score"])
def test_hyporadise_keeps_its_order_and_its_repeats(read, score_key):
    record = {"input": ["b", "b", "a"], "output": "a", score_key: [-0.3, -0.4, -0.1], "input1": "b."}
    (row,) = read("\ufeff\n" + json.dumps([record], indent=2), "wsj.json")
    assert row == Row("wsj-1", text="a", hypotheses=(("b", -0.3), ("b", -0.4), ("a", -0.1)), extra={"input1": "b."})


def test_the_export_has_hyporadises_keys(tmp_path):
    write_hyporadise(tmp_path / "a.json", [Row("u", text="a", hypotheses=(Hypothesis("b", -1.0),))])
    assert json.loads((tmp_path / "a.json").read_text()) == [{"id": "u", "input": ["b"], "output": "a", "score": [-1]}]


def test_a_nemo_offset_and_duration_make_a_segment(read, tmp_path):
    records = [{"audio_filepath": "a.wav", "duration": 2.0, **more} for more in ({"pred_text": "hi"}, {"offset": 1.5})]
    whole, segment = read(records, "manifest.json")
    assert (whole.id, whole.start, whole.end, whole.first_pass) == ("a", None, None, "hi")
    assert (segment.id, segment.audio, segment.start, segment.end) == ("a-00001500", tmp_path / "a.wav", 1.5, 3.5)


@pytest.mark.parametrize(
    "table",
    [
        "audio,start,duration\na.wav,1.5,2",
        "audio,begin,end\na.wav,1.5,3.5",
        "audio,offset,end\na.wav,1.5,3.5",
        "audio,start_time,end_time\na.wav,1.5,3.5",
        "Audio;Begin Time;Stop\na.wav;1,5;3,5",
        "audio,start,end,duration\na.wav,1.5,3.5,2000",
    ],
)
def test_a_segment_is_read_under_any_usual_names_and_survives_writing(read, tmp_path, table):
    (row,) = read(table, "a.csv")
    assert (row.start, row.end) == (1.5, 3.5)
    assert read([to_record(row, tmp_path)]) == [row]


def test_the_sides_of_a_call_get_ids_of_their_own(read):
    assert [row.id for row in read([{"audio": "a.wav", "channel": side} for side in "AB"])] == ["a", "a-channel1"]


def test_language_and_channel_are_found_in_any_letter_case(read):
    (row,) = read("Audio,LANGUAGE,Channel\na.wav,de-DE,1", "a.csv")
    assert (row.extra, row.language, row.channel) == ({"language": "de-DE", "channel": "1"}, "de-DE", 1)


@pytest.mark.parametrize(
    ("entries", "expected"),
    [
        ([{"transcript": "a", "confidence": 0.9}, {"transcript": "b", "logprob": -2}], (("a", None), ("b", -2))),
        ([["a", -1.5], ["b", -2]], (("a", -1.5), ("b", -2))),
        (["a", -1.5], (("a", -1.5),)),
        (["seven", 7], (("seven", None), ("7", None))),
    ],
)
def test_other_recognisers_hypotheses_are_read(read, entries, expected):
    assert read([{"hypotheses": entries}])[0].hypotheses == expected


@pytest.mark.parametrize("header", ["ref,hyp", "Reference,Prediction"])
def test_a_table_of_references_and_one_output_is_read(read, header):
    assert read(f"{header}\na b,a\n", "a.csv") == [Row("a-1", text="a b", hypotheses=(Hypothesis("a"),))]


@pytest.mark.parametrize(
    "own", [{"source": "podcast", "confidence": 0.1}, {"source": 2, "parts": [1], "corrected": True}]
)
def test_own_columns_named_like_ours_are_never_lost(read, tmp_path, own):
    (row,) = read([{"id": "u", **own}])
    assert (row.source, row.confidence, row.extra) == (None, None, own)
    assert to_record(row, tmp_path) == {"id": "u", **own}
    written = to_record(replace(row, corrected="a", source="llm"), tmp_path)
    assert written == {"id": "u", "corrected": "a", "source": "llm"} | {f"input_{key}": own[key] for key in own}
    assert to_record(read([written])[0], tmp_path) == written


def test_table_cells_stay_as_typed(read):
    rows = read("id,text,hyp1,hyp2,hyp10\n007,null,NA,,1e3\n7,NA,,x,\n", "a.csv")
    assert [(row.id, row.text, [entry.text for entry in row.hypotheses]) for row in rows] == [
        ("007", "null", ["NA", "1e3"]),
        ("7", "NA", ["", "x"]),
    ]


def test_a_cell_may_hold_a_json_list_or_one_text(read):
    rows = read('hypotheses\ttext\n["a", "b"]\tc\n[noise] a\t"Go," she said\n', "a.tsv")
    assert [(len(row.hypotheses), row.first_pass, row.text) for row in rows] == [
        (2, "a", "c"),
        (1, "[noise] a", '"Go," she said'),
    ]


def test_windows_paths_and_decimal_commas(read, tmp_path):
    (row,) = read("audio;start;end\r\nwav\\a.wav;1,5;2,25\r\n", "a.csv")
    assert (row.audio, row.start, row.end) == (tmp_path / "wav/a.wav", 1.5, 2.25)


def test_a_url_is_passed_through_but_is_not_audio(read, tmp_path):
    record = {"id": "u", "audio": "s3://bucket/a.wav"}
    (row,) = read([record])
    assert (row.audio, to_record(row, tmp_path)) == (None, record)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", '{"id": 7}\n\n{"id": "7"}', "line 3: duplicate id '7', first seen at line 1"),
        ("a.jsonl", '{"id": "a"}\n{"id": "b', "line 2: not one whole JSON object"),
        ("a.jsonl", "\n\n", "holds no rows"),
        ("a.jsonl", '{"start": 2, "end": 1}', r"line 1: end \(1\) is not after start \(2\)"),
        ("a.jsonl", '{"hypotheses": ["a", {"words": "b"}]}', "line 1: hypothesis 2 must be text"),
        ("a.jsonl", '{"hypotheses": [{"text": "a", "logprob": NaN}]}', "logprob must be a number"),
        ("a.json", '[{"input": ["a"]}, {"input": ["a"', "row 2: not valid JSON"),
        ("a.json", '[{"input": ["a"], "score": [1, 2]}]', "row 1: 1 hypotheses in input, but 2 values in score"),
        ("a.json", '["a"]', "row 1: a row must be an object"),
        ("a.csv", "audio,text\na.wav,well, yes", "line 2: 3 cells under 2 columns"),
        ("a.csv", 'audio,text\na.wav,"open\nb.wav,b', "line 2: a quoted cell is not closed"),
        ("a.csv", "id,audio,end\nu,a.wav,2\nTotal,,2", "line 3: no audio or text"),
        ("a.tsv", 'audio\ttext\na.wav\t"two\nlines"', "line 3: a quoted cell runs over several lines"),
        ("a.csv", "audio,text,text\na.wav,a,b", "two columns are named 'text'"),
        ("a.csv", "audio,start\na.wav,0:01", "line 2: start must be a number"),
        ("a.csv", "a.wav,hello\n", "header that names an `audio`"),
        ("a.csv", "audio,text\na.wav,é".encode("cp1252"), "save it as UTF-8"),
        ("a.csv", "audio,text\n".encode("utf-16"), "save it as UTF-8"),
    ],
)
def test_a_fault_is_named_with_its_file_and_row(read, name, content, message):
    with pytest.raises(WlError, match=f"{name}.*{message}"):
        read(content, name)


@pytest.mark.parametrize("as_array", [False, True])
def test_limits_admit_the_largest_and_refuse_the_next(read, as_array):
    def read_one(record):
        return read(json.dumps([record] if as_array else record))[0]

    assert len(read_one({"hypotheses": ["a"] * MAX_HYPOTHESES}).hypotheses) == MAX_HYPOTHESES
    assert len(read_one({"text": "a" * MAX_TEXT_CHARACTERS}).text) == MAX_TEXT_CHARACTERS
    assert read_one({"note": "a" * (MAX_LINE_BYTES - 20)}).extra
    for record in (
        {"hypotheses": ["a"] * (MAX_HYPOTHESES + 1)},
        {"hypotheses": ["a" * (MAX_TEXT_CHARACTERS + 1)]},
        {"text": "a" * (MAX_TEXT_CHARACTERS + 1)},
        {"note": "a" * 2 * MAX_LINE_BYTES},
    ):
        with pytest.raises(WlError, match=r"(line|row) 1: .*limit"):
            read_one(record)


def test_an_array_on_one_line_may_be_longer_than_the_line_limit(read):
    assert len(read(json.dumps([{"note": "a" * (MAX_LINE_BYTES // 4)}] * 6), "a.json")) == 6


def test_rows_stream_and_a_failed_write_keeps_the_old_file(tmp_path):
    (tmp_path / "in.jsonl").write_text('{"id": "a"}\nbroken\n')
    assert next(iter_rows(tmp_path / "in.jsonl")).id == "a"
    write_rows(tmp_path / "out.jsonl", [Row("old")])
    with pytest.raises(WlError):
        write_rows(tmp_path / "out.jsonl", iter_rows(tmp_path / "in.jsonl"))
    assert read_rows(tmp_path / "out.jsonl") == [Row("old")]


def test_a_dataset_folder_must_be_finished_and_of_a_known_format(tmp_path):
    with pytest.raises(WlError, match=r"has no nbest\.jsonl"):
        read_rows(tmp_path)
    write_record(tmp_path / "dataset.json", {})
    with pytest.raises(WlError, match="unfinished"):
        read_rows(tmp_path)
    write_rows(tmp_path / "nbest.jsonl", [Row("a")])
    assert read_rows(tmp_path) == [Row("a")]
    (tmp_path / "dataset.json").write_text('{"format": 99}')
    with pytest.raises(WlError, match="newer"):
        read_rows(tmp_path)


def test_lists_and_audio_in_different_orders_are_joined_by_id(tmp_path):
    write_rows(tmp_path / "lists.jsonl", [Row(name, hypotheses=(Hypothesis(f"says {name}"),)) for name in "ab"])
    joined = join_lists([Row(name, Path(f"{name}.wav")) for name in "ba"], tmp_path / "lists.jsonl")
    assert [(row.audio.name, row.first_pass) for row in joined] == [("b.wav", "says b"), ("a.wav", "says a")]
    with pytest.raises(WlError, match="no hypotheses for id c"):
        join_lists([Row("c")], tmp_path / "lists.jsonl")


def test_sentences_skip_blank_lines_and_stay_as_typed(tmp_path):
    (tmp_path / "a.txt").write_bytes('\ufeffnull\r\n\r\n  "Go",\tshe said \r\n007'.encode())
    assert read_sentences(tmp_path / "a.txt") == ["null", '"Go", she said', "007"]
    (tmp_path / "a.txt").write_text("a\n" + "a" * (MAX_TEXT_CHARACTERS + 1))
    with pytest.raises(WlError, match=r"line 2: .*limit"):
        read_sentences(tmp_path / "a.txt")
