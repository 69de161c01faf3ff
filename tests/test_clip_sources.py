import datasets
import huggingface_hub
import pytest
from sample_files import keep_datasets_local, sweep, write_audio, write_parquet

from wl.data.audio import load_clips
from wl.data.readers import read_clips
from wl.schema.errors import WlError
from wl.schema.rows import Row


@pytest.fixture
def clips(tmp_path, monkeypatch):
    keep_datasets_local(monkeypatch, tmp_path / "cache")
    return lambda source, split=None: read_clips(str(source), tmp_path / "out" / "audio", split)


@pytest.fixture
def wav(tmp_path_factory):
    return write_audio(tmp_path_factory.mktemp("wav") / "a.wav", sweep(0.5)).read_bytes()


def write_files(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def test_kaldi_files_are_joined_by_id(clips, tmp_path):
    write_files(tmp_path, {"wav/long one.wav": ""})
    files = {
        "wav.scp": "rec wav/long one.wav\n",
        "segments": "b rec 2.5 -1\n007\trec 0 2.5\n",
        "text": "007 null\nb\n",
        "utt2spk": "007 s1\nb s2\n",
    }
    audio = tmp_path / "wav/long one.wav"
    expected = [Row("b", audio, 2.5, None, "s2", ""), Row("007", audio, 0, 2.5, "s1", "null")]
    assert clips(write_files(tmp_path / "data/train", files)) == expected
    assert not (tmp_path / "out").exists()


def test_kaldis_usual_commands_are_read_for_their_file_and_channel(clips, tmp_path):
    lines = [
        "a flac -c -d -s 'my book.flac' |",
        "b /kaldi/tools/sph2pipe_v2.5/sph2pipe -f wav -p -c 2 call.sph |",
        "c sph2pipe -f wav -c1 -t 1.5:3 call.sph|",
    ]
    write_files(tmp_path, {"my book.flac": "", "call.sph": ""})
    folder = write_files(tmp_path / "data/train", {"wav.scp": "\n".join(lines)})
    assert [(row.audio, row.channel, row.start, row.end) for row in clips(folder)] == [
        (tmp_path / "my book.flac", None, None, None),
        (tmp_path / "call.sph", 1, None, None),
        (tmp_path / "call.sph", 0, 1.5, 3),
    ]
    write_files(folder, {"segments": "u b 2 4\nv b 5 6"})
    assert [(row.channel, row.start) for row in clips(folder)] == [(1, 2), (1, 5)]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"wav.scp": "a touch ran |"}, "wav.scp, line 1: a piped command"),
        ({"wav.scp": "a flac -cds a.flac | sox - -t wav - speed 0.9 |"}, "needs a shell"),
        ({"wav.scp": "a flac -cds --skip=9 a.flac |"}, "--skip not recognized"),
        ({"wav.scp": "a sph2pipe -c 0 a.sph |"}, "-c must be 1 or 2"),
        ({"wav.scp": "a sph2pipe -t 1:9 a.sph |", "segments": "u a 0 1"}, "already cut in wav.scp"),
        ({"wav.scp": "a a.wav\na b.wav"}, "line 2: duplicate id 'a'"),
        ({"wav.scp": "a a.wav", "text": "b hello"}, "text, line 1: id 'b' is not in wav.scp"),
        ({"wav.scp": "a a.wav", "segments": "u b 0 1"}, "segments line 1: recording 'b' is not in wav.scp"),
        ({"wav.scp": "a a.wav", "segments": "u a 0 x"}, "segments line 1: end must be a number"),
        ({"metadata.csv": "id,file_name,text\nu,,hi"}, "id u: no `audio`"),
        ({"metadata.csv": "id,file_name\nu,s3://bucket/a.wav"}, "id u: audio is a URL"),
        ({"notes.txt": ""}, "no audio files"),
        ({"dataset.json": '{"format": 2}', "audio/a.wav": ""}, "unfinished"),
        ({"a.parquet": "text"}, "not a readable Parquet file"),
    ],
)
def test_a_faulty_folder_is_refused_with_its_cause(clips, tmp_path, monkeypatch, files, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(WlError, match=message):
        clips(write_files(tmp_path, files))
    assert not (tmp_path / "ran").exists()


def test_common_voice_finds_clips_and_keeps_quotation_marks(clips, tmp_path):
    table = (
        'client_id\tpath\tsentence\tage\nc1\ta.mp3\t"Open quote\t\nc2\tb.mp3\t"Whole."\tteens\nc3\tc.mp3\t"A ""b"""\t\n'
    )
    write_files(tmp_path, {"train.tsv": table, "clips/a.mp3": ""})
    assert [(row.audio, row.speaker, row.text, row.extra) for row in clips(tmp_path / "train.tsv")] == [
        (tmp_path / "clips/a.mp3", "c1", '"Open quote', {"age": ""}),
        (tmp_path / "clips/b.mp3", "c2", '"Whole."', {"age": "teens"}),
        (tmp_path / "clips/c.mp3", "c3", 'A "b"', {"age": ""}),
    ]


def test_a_folder_gives_its_audio_at_any_depth_with_text_beside_it(clips, tmp_path):
    files = {"in/b.WAV": "", "in/b.txt": "two\nlines\n", "in/._b.WAV": "", "in/cover.jpg": "", "elsewhere/b.mp4": ""}
    write_files(tmp_path, files)
    (tmp_path / "in/a").symlink_to(tmp_path / "elsewhere")
    assert [(row.id, row.text) for row in clips(tmp_path / "in")] == [("a/b", None), ("b", "two lines")]
    assert clips(tmp_path / "in/b.WAV") == [Row("b", tmp_path / "in/b.WAV")]


def test_embedded_audio_stays_inside_the_audio_folder(clips, tmp_path, wav):
    names = ["../../escaped.wav", str(tmp_path / "escaped.wav"), "..", None, None]
    records = [{"audio": {"bytes": wav, "path": name}, "sentence": "NA", "source": 2, "start": 90.0} for name in names]
    source = write_parquet(tmp_path / "in/a.parquet", records)
    rows = clips(source)
    assert {row.audio.parent for row in rows} == {tmp_path / "out/audio"}
    assert not list(tmp_path.rglob("escaped.wav"))
    assert [len(clip) for clip in load_clips(rows)] == [8000] * 5
    assert (rows[0].text, rows[0].extra) == ("NA", {"source": 2, "input_start": 90.0})
    assert clips(source) == rows


def test_an_embedded_clip_is_not_cut_again_under_any_name_for_its_times(clips, tmp_path, wav):
    record = {"audio": {"bytes": wav, "path": "a.wav"}, "begin_time": 90.0, "end_time": 90.5, "duration": 0.5}
    (row,) = clips(write_parquet(tmp_path / "a.parquet", [record]))
    assert (row.start, row.end) == (None, None)
    assert row.extra == {"input_start": 90.0, "input_end": 90.5, "duration": 0.5}


def test_ids_that_repeat_in_a_published_dataset_are_numbered_and_reported(clips, tmp_path, wav, capsys):
    source = write_parquet(tmp_path / "a.parquet", [{"id": 5, "audio": {"bytes": wav, "path": "a.wav"}}] * 2)
    assert [row.id for row in clips(source)] == ["5", "5#2"]
    assert "repeat an earlier id" in capsys.readouterr().err


def test_parquet_splits_are_never_mixed(clips, tmp_path):
    for split in ("train", "test"):
        write_parquet(tmp_path / f"in/data/{split}-00000-of-00001.parquet", [{"id": split, "path": "a.wav"}])
    assert clips(tmp_path / "in", "test") == [Row("test", tmp_path / "in/a.wav")]
    with pytest.raises(WlError, match=r"several splits \(test, train\)"):
        clips(tmp_path / "in")
    with pytest.raises(WlError, match="no split 'dev'"):
        clips(tmp_path / "in", "dev")


def test_a_hub_dataset_is_streamed_without_decoding(clips, tmp_path, wav, monkeypatch):
    features = datasets.Features({"id": datasets.Value("string"), "audio": datasets.Audio()})
    stored = {
        "train": {"bytes": wav, "path": "a.wav"},
        "test": {"bytes": None, "path": "hf://datasets/org/set@1/a.wav"},
    }
    for split, audio in stored.items():
        write_parquet(tmp_path / f"repository/{split}.parquet", [{"id": split, "audio": audio}], features)
    asked, load = [], datasets.load_dataset

    def load_locally(name, config, revision, streaming):
        asked.append((name, config, revision))
        return load(str(tmp_path / "repository"), streaming=streaming)

    monkeypatch.setattr(datasets, "load_dataset", load_locally)
    monkeypatch.setattr(huggingface_hub.HfFileSystem, "read_bytes", lambda self, path: wav)
    for split in stored:
        (row,) = clips("org/set:en@refs/pr/1", split)
        assert (row.id, row.audio.read_bytes()) == (split, wav)
    assert asked[0] == ("org/set", "en", "refs/pr/1")
    with pytest.raises(WlError, match="--split: train, test"):
        clips("org/set")


@pytest.mark.parametrize("source", ["data/trian", "missing/train.jsonl", "/no/where", "train"])
def test_a_mistyped_path_is_not_sent_to_the_hub(clips, tmp_path, monkeypatch, source):
    monkeypatch.chdir(write_files(tmp_path, {"data/train.jsonl": ""}))
    with pytest.raises(WlError, match="no such file or folder"):
        clips(source)
