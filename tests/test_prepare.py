import json

import datasets
import numpy as np
import pytest
from sample_files import keep_datasets_local, sweep, write_audio, write_parquet, write_sphere
from typer.testing import CliRunner

from wl.cli import app
from wl.data.audio import load_clips
from wl.data.corpora import prepare
from wl.data.readers import read_rows
from wl.data_prep import atis, gigaspeech
from wl.schema.errors import WlError

LABELS = ["People  and  Blogs", "Science  and  Technology", "Science and Technology", "Entertainment"]


def write(path, text=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


@pytest.fixture
def prepared(tmp_path):
    def prepared(corpus, source, **choices):
        counts = prepare(corpus, source, tmp_path / "out", **choices)
        splits = {path.stem: read_rows(path) for path in counts}
        assert list(counts.values()) == [len(rows) for rows in splits.values()]
        return splits

    return prepared


def ids(splits):
    return {split: [row.id for row in rows] for split, rows in splits.items()}


def speakers_are_apart(splits):
    groups = [{row.speaker for row in rows} for rows in splits.values()]
    return sum(map(len, groups)) == len(set().union(*groups))


@pytest.fixture
def atis_discs(tmp_path):
    root = tmp_path / "ldc"
    for speaker in ("e00", "e10", "e20"):
        write(root / f"12-2.1/atis2/spon/train/bbn/{speaker}/1/{speaker}0e1ss.wav")
        write(root / f"12-1.1/atis2/text/train/bbn/{speaker}/1/{speaker}0e1sx.sro", "[uh] to boston\n")
    write(root / "12-2.1/atis2/spon/train/bbn/e00/1/e000f1ss.wav")
    write(root / "17-2.1/ATIS3/SP_TRN/MIT/8K2/1/8K2011SC.WAV")
    write(root / "17-1.1/ATIS3/SP_TRN/MIT/8K2/1/8K2011SX.LSN", "TO DENVER (8K2011SX)\n")
    write_sphere(root / "17-3.1/atis3/sp_tst/nov93/g0w/3/g0w033ss.wav", (sweep(0.5) * 9999).astype(np.int16), 1)
    write(root / "17-3.1/atis3/sp_tst/nov93/g0w/3/g0w033sc.wav")
    for revision in ("initial", "prelim", "final"):
        write(root / f"17-1.1/atis3/sp_tst/nov93/{revision}/g0w/3/g0w033sx.sro", f"the {revision} words")
    return root


def test_atis_joins_discs_and_takes_the_close_microphone_and_final_transcript(prepared, atis_discs, capsys):
    splits = prepared("atis", atis_discs)
    (test,) = splits["test"]
    assert (test.id, test.speaker, test.text) == ("g0w033ss", "g0w", "the final words")
    assert len(next(load_clips([test]))) == 8000
    assert sorted(row.text for row in splits["train"] + splits["dev"]) == ["to boston"] * 3 + ["to denver"]
    assert speakers_are_apart(splits)
    assert "left out 1 recordings" in capsys.readouterr().err


def test_atis_keeps_only_the_utterances_that_a_file_names(prepared, atis_discs, tmp_path):
    write(tmp_path / "list.txt", "some words\tatis2/e000e1sc.wav\n8k2011ss\n")
    splits = prepared("atis", atis_discs, only=[tmp_path / "list.txt"])
    assert splits.keys() == {"train", "dev"}
    assert {row.id for rows in splits.values() for row in rows} == {"e000e1ss", "8k2011sc"}


@pytest.mark.parametrize(
    ("marked", "words"),
    [
        ("[door_slam>] show me [uh] . fares [<door_slam]", "show me fares"),
        ("show <the> <fli(ghts)-> the *transportation*", "show the the transportation"),
        ("i'd li:ke !one sh- -(yes)terday flight ~", "i'd like one flight"),
        ("[noise/] D F W [/noise] at five p. m.", "d f w at five p m"),
        ("[cough] ~~", ""),
    ],
)
def test_atis_mark_up_is_removed_and_spoken_words_stay(marked, words):
    assert atis.clean(marked) == words


@pytest.mark.parametrize(
    ("tagged", "text"),
    [
        ("IT'S FOUR <COMMA> SAID AL <PERIOD>", "IT'S FOUR, SAID AL."),
        ("<MUSIC> <COMMA> WHY <NOISE> <QUESTIONMARK> GO <EXCLAMATIONPOINT>", "WHY? GO!"),
        ("<SIL> <OTHER> <PERIOD>", ""),
    ],
)
def test_gigaspeech_tags_become_punctuation(tagged, text):
    assert gigaspeech.clean(tagged) == text


def recording(name, category, *segments):
    return {
        "path": f"audio/youtube/P0001/{name}.opus",
        "category": category,
        "segments": [
            {"sid": f"{name}_S{n}", "begin_time": n, "end_time": n + 0.5, "text_tn": text, "subsets": subsets}
            for n, (text, subsets) in enumerate(segments)
        ],
    }


@pytest.fixture
def official(tmp_path):
    small, large = ("YES <PERIOD>", ["{XL}", "{S}"]), ("NO", ["{XL}"])
    audios = [recording(f"YOU{n}{k}", label, small, small, large) for n, label in enumerate(LABELS) for k in range(4)]
    audios += [recording("DEV", None, ("HI", ["{DEV}"]), ("<SIL>", ["{DEV}"]), small)]
    audios += [recording("TEST", "Entertainment", ("<MUSIC>", ["{TEST}"]), ("BYE", ["{TEST}"]))]
    for audio in audios:
        write(tmp_path / "giga" / audio["path"])
    write(tmp_path / "giga/GigaSpeech.json", json.dumps({"dataset": "GigaSpeech", "audios": audios}, indent=2))
    return tmp_path / "giga"


@pytest.mark.parametrize(("subset", "train_rows"), [([], 32), (["XL"], 48)])
def test_gigaspeech_keeps_its_official_splits_without_garbage(prepared, official, subset, train_rows):
    write_audio(official / "audio/youtube/P0001/TEST.opus", sweep(2), "libopus")
    splits = prepared("gigaspeech", official, subset=subset)
    assert (len(splits["train"]), ids(splits)["dev"], ids(splits)["test"]) == (train_rows, ["DEV_S0"], ["TEST_S1"])
    assert splits["train"][0].text == "YES."
    assert len(next(load_clips(splits["test"]))) == 8000
    assert speakers_are_apart(splits)


@pytest.mark.parametrize(
    ("choices", "prefixes"),
    [
        ({"category": ["science and technology"]}, {"YOU1", "YOU2"}),
        ({"paper_set": "people-and-blogs"}, {"YOU0"}),
        ({"paper_set": "science-small"}, {"YOU1"}),
        ({"paper_set": "science-medium"}, {"YOU2"}),
        ({"paper_set": "entertainment"}, {"YOU3"}),
    ],
)
def test_a_gigaspeech_category_is_split_by_recording(prepared, official, choices, prefixes):
    splits = prepared("gigaspeech", official / "GigaSpeech.json", **choices)
    names = [row.id for rows in splits.values() for row in rows]
    assert ({name[:4] for name in names}, len(names)) == (prefixes, 8 * len(prefixes))
    assert splits.keys() == {"train", "dev", "test"}
    assert speakers_are_apart(splits)


@pytest.fixture
def hub_copy(tmp_path, monkeypatch):
    keep_datasets_local(monkeypatch, tmp_path / "cache")
    columns = dict.fromkeys(("segment_id", "audio_id", "text"), datasets.Value("string"))
    features = datasets.Features({**columns, "audio": datasets.Audio(), "category": datasets.ClassLabel(names=LABELS)})
    audio = {"bytes": write_audio(tmp_path / "a.wav", sweep(0.5)).read_bytes(), "path": "a.wav"}
    contents = {
        "train": [("A", 1, "YES <COMMA> SIR"), ("B", 2, "B"), ("C", 2, "C"), ("D", 3, "D"), ("T", 3, "LEAKED")],
        "validation": [("V", 0, "V"), ("W", 0, "<NOISE>")],
        "test": [("T", 0, "T")],
    }
    card = "---\nconfigs:\n- config_name: s\n  data_files:\n"
    for split, entries in contents.items():
        records = [
            {"segment_id": f"{name}_S0", "audio_id": name, "text": text, "audio": audio, "category": label}
            for name, label, text in entries
        ]
        write_parquet(tmp_path / f"hub/s/{split}.parquet", records, features)
        card += f"  - split: {split}\n    path: s/{split}.parquet\n"
    write(tmp_path / "hub/README.md", card + "---\n")
    return tmp_path / "hub"


def test_gigaspeech_from_the_hub_writes_its_clips(prepared, hub_copy):
    splits = prepared("gigaspeech", hub_copy)
    assert ids(splits) == {"train": ["A_S0", "B_S0", "C_S0", "D_S0"], "dev": ["V_S0"], "test": ["T_S0"]}
    assert splits["train"][0].text == "YES, SIR"
    assert len(next(load_clips(splits["train"]))) == 8000


def test_both_numbers_of_a_doubled_hub_category_match(prepared, hub_copy):
    splits = prepared("gigaspeech", hub_copy, category=["Science and Technology"])
    assert sorted(row.speaker for rows in splits.values() for row in rows) == ["A", "B", "C"]


@pytest.mark.parametrize(
    ("corpus", "choices", "message"),
    [
        ("gigaspeech", {"category": ["Cooking"]}, "Cooking; it has Entertainment, People and Blogs"),
        ("gigaspeech", {"subset": ["xxl"]}, "--subset takes one of"),
        ("gigaspeech", {"subset": ["xs"], "paper_set": "entertainment"}, "with no --subset"),
        ("atis", {"category": ["Arts"]}, "--category does not apply to atis"),
        ("atis", {}, "no ATIS recordings"),
        ("librispeech", {}, "no unpacked LibriSpeech parts"),
        ("timit", {}, "choose from atis, gigaspeech, librispeech"),
    ],
)
def test_a_wrong_choice_is_explained_and_leaves_nothing_behind(prepared, official, tmp_path, corpus, choices, message):
    with pytest.raises(WlError, match=message):
        prepared(corpus, official, **choices)
    assert prepared("gigaspeech", official).keys() == {"train", "dev", "test"}


def test_a_cut_off_download_writes_no_manifest(prepared, official, tmp_path):
    write(official / "GigaSpeech.json", (official / "GigaSpeech.json").read_text()[:-200])
    with pytest.raises(WlError, match="not valid JSON"):
        prepared("gigaspeech", official)
    assert not list((tmp_path / "out").glob("*.jsonl"))


def test_librispeech_parts_go_to_their_splits_and_other_choices_never_overwrite_them(tmp_path):
    for reader, part in enumerate(("train-clean-100", "dev-clean", "test-clean", "test-other"), 1):
        chapter = tmp_path / f"LibriSpeech/{part}/{reader}/198"
        write(chapter / f"{reader}-198.trans.txt", f"{reader}-198-0000 IT'S {reader}\n")
        write(chapter / f"{reader}-198-0000.flac")
    command = ["prepare", "librispeech", str(tmp_path), "-o", str(tmp_path / "out")]
    assert "test.jsonl: 2 rows" in CliRunner().invoke(app, command).stdout
    (row,) = read_rows(tmp_path / "out/dev.jsonl")
    assert (row.id, row.speaker, row.text, row.audio.exists()) == ("2-198-0000", "2", "IT'S 2", True)
    assert "other settings" in str(CliRunner().invoke(app, [*command, "--subset", "test-other"]).exception)
    counts = prepare("librispeech", tmp_path, tmp_path / "other", subset=["test-other"])
    assert counts == {tmp_path / "other/test.jsonl": 1}
