import json
import random
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tiny_models import SENTENCES, write_llm, write_whisper
from torch import Tensor

import wl
from wl.correction.pool import Pool
from wl.correction.run import Run
from wl.data.dataset import Utterance
from wl.data.tensors import read_notes, read_tensors, write_tensors
from wl.llm import corrector as llm_corrector
from wl.schema.style import Style
from wl.scoring.normalize import basic
from wl.storage.files import read_record, write_record
from wl.training.weighting import fit_selection


def write_lines(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


@pytest.fixture(scope="module")
def text_run(tiny_llm, tmp_path_factory):
    """Learns by heart that this recogniser always hears `from` as `for`, and that references are in capitals."""
    folder = tmp_path_factory.mktemp("text")
    rows = [{"text": text.upper(), "hypotheses": [text.replace("from", "for") + "."]} for text in SENTENCES]
    lists = write_lines(folder / "lists.jsonl", rows)
    recipe = {"llm.name": tiny_llm, "train": {"epochs": 60, "learning_rate": 0.01, "patience": 60, "precision": "fp32"}}
    return wl.train(lists, folder / "run", dev=lists, overrides=recipe).folder


def test_a_run_on_text_alone_learns_to_correct_in_the_references_style(text_run):
    assert wl.load(text_run).correct(["Flights for boston to miami."]) == "FLIGHTS FROM BOSTON TO MIAMI"


def test_outside_its_domain_a_run_returns_the_untrained_transcript(text_run):
    (row,) = wl.load(text_run).correct_rows([wl.Row("u", hypotheses=(wl.Hypothesis("A recipe for plum jam."),))])
    assert (row.corrected, row.source) == ("A RECIPE FOR PLUM JAM", "untuned")


def test_an_unsure_run_leaves_a_clear_transcript_alone(text_run):
    run, heard = Run.open(text_run), "Flights for boston to miami."
    never_sure = run.outcome.updated({"selection.calibration": {"bias": -1.0, "share": 0.0, "list": 0.0}})
    rows = [wl.Row(str(logprob), hypotheses=(wl.Hypothesis(heard, logprob),)) for logprob in (-0.5, -5.0)]
    clear, unclear = wl.Corrector(replace(run, outcome=never_sure)).correct_rows(rows)
    assert (clear.corrected, clear.source) == ("FLIGHTS FOR BOSTON TO MIAMI", "untuned")
    assert unclear.corrected == "FLIGHTS FROM BOSTON TO MIAMI"


def test_threads_share_a_corrector(text_run):
    corrector, lists = wl.load(text_run, all_parts=True), [[text.replace("from", "for")] for text in SENTENCES]
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(corrector.correct, lists)) == list(map(corrector.correct, lists))


def test_each_row_comes_out_in_order_whatever_its_list(text_run, tmp_path):
    records = [
        {"id": "007", "hypotheses": [{"text": text, "logprob": -rank} for rank, text in enumerate(SENTENCES[:15])]},
        {"id": "silent", "hypotheses": [""], "room": "kitchen"},
        {"id": "mixed", "hypotheses": ["a b", {"text": "a c", "logprob": -1}, "null"]},
        {"id": "one", "hypotheses": ["flights for denver to austin"]},
    ]
    rows = wl.read_rows(wl.correct(write_lines(tmp_path / "in.jsonl", records), text_run, tmp_path / "out.jsonl"))
    assert [row.id for row in rows] == ["007", "silent", "mixed", "one"]
    assert [bool(row.corrected) for row in rows] == [True, False, True, True]
    assert all(row.source and 0 <= row.confidence <= 1 for row in rows)
    assert rows[1].extra == {"room": "kitchen"}


@pytest.mark.parametrize("selection", [True, False])
@pytest.mark.parametrize("reply", ["", "sure, here is a short summary of the text", "summarize this please " * 20])
def test_a_reply_that_is_no_correction_falls_back_and_is_marked(text_run, monkeypatch, selection, reply):
    corrector = wl.load(text_run)
    changes = {"baseline": None} if selection else {"selection": None}  # the first trusts the run outside its domain
    corrector.run = replace(corrector.run, outcome=corrector.run.outcome.updated(changes))

    def write_reply(model, batch, fused, end):
        batch[0].tokens = corrector._pipeline.components[1].llm._response(reply)[: batch[0].limit]

    monkeypatch.setattr(llm_corrector, "write_greedily", write_reply)
    (row,) = corrector.correct_rows([wl.Row("u", hypotheses=(wl.Hypothesis("summarize this please"),) * 3)])
    assert (row.corrected, row.source) == ("SUMMARIZE THIS PLEASE", "fallback")


def test_output_is_never_replaced_unasked(text_run, tmp_path):
    out = tmp_path / "out.jsonl"
    one, other = (write_lines(tmp_path / f"{word}.jsonl", [{"id": word, "hypotheses": [word]}]) for word in "ab")
    assert wl.correct(one, text_run, out).read_text() == wl.correct(one, text_run, out).read_text()
    for target, advice in ((out, "--overwrite"), (one, "not a file of corrected rows")):
        with pytest.raises(wl.WlError, match=advice):
            wl.correct(other, text_run, target)
    assert wl.read_rows(wl.correct(other, text_run, out, overwrite=True))[0].id == "b"


def test_when_nothing_helps_the_run_returns_the_first_pass_and_loads_no_model(tiny_llm, tmp_path, capsys):
    lists = write_lines(tmp_path / "in.jsonl", [{"text": text, "hypotheses": [text, "other"]} for text in SENTENCES])
    llm = shutil.copytree(tiny_llm, tmp_path / "llm")
    run = wl.train(lists, tmp_path / "run", overrides={"llm.name": str(llm), "train.max_steps": 1})
    assert "returns the first pass" in capsys.readouterr().err
    shutil.rmtree(llm)
    assert wl.load(run.folder).correct(["fights to boston", "flights to boston"]) == "fights to boston"


def test_another_base_model_is_refused_naming_both(text_run, tiny_llm, tmp_path):
    other = write_llm(tmp_path, seed=5)
    with pytest.raises(wl.WlError, match=f"trained on {tiny_llm} .* not on {other}"):
        wl.load(text_run, llm=other)


def test_a_missing_adapter_tensor_is_named(text_run, tmp_path):
    path = shutil.copytree(text_run, tmp_path / "run") / "llm.safetensors"
    tensors = {name: tensor.clone() for name, tensor in read_tensors(path).items()}
    name, _ = tensors.popitem()
    write_tensors(path, tensors, read_notes(path))
    with pytest.raises(wl.WlError, match=f"{name} is missing"):
        wl.load(tmp_path / "run")


def test_a_newer_format_is_refused(text_run, tmp_path):
    path = shutil.copytree(text_run, tmp_path / "run") / "run.json"
    write_record(path, read_record(path) | {"format": 99})
    with pytest.raises(wl.WlError, match="format 99 is newer"):
        wl.load(tmp_path / "run")


def test_a_run_that_listens_needs_its_own_encoders_features(tiny_run, noise_manifest, tiny_nbest, tmp_path):
    other = write_whisper(tmp_path / "other", seed=7)
    data = wl.nbest(noise_manifest, tmp_path / "data", **tiny_nbest | {"encoder": other})
    with pytest.raises(wl.WlError, match=f"{other}.*{tiny_nbest['encoder']}"):
        wl.correct(data, tiny_run, tmp_path / "out.jsonl", all_parts=True)
    with pytest.raises(wl.WlError, match="without features"):
        wl.load(tiny_run, all_parts=True).correct(["a"])


def test_the_control_changes_what_is_heard_and_not_the_rows(tiny_run, tiny_dataset, tmp_path):
    own, swapped = (
        wl.read_rows(wl.correct(tiny_dataset, tiny_run, tmp_path / f"{control}.jsonl", all_parts=True, control=control))
        for control in (None, "audio")
    )
    assert [row.parts["decoder"] for row in swapped] == [row.parts["decoder"] for row in own[5:] + own[:5]]
    assert [row.encoder_hypotheses for row in swapped] == [row.encoder_hypotheses for row in own]


def made_up_pools(count, informative, seed=0):
    """Four candidates a row, the first right in half of them. The `informative` scores know which, with noise."""
    chance, pools, references = random.Random(seed), [], []
    for _ in range(count):
        pool, right = (
            Pool(Utterance(wl.Row("u")), proposals={"llm": [wl.Hypothesis("a")]}),
            chance.choice([0, 0, 0, 1, 2, 3]),
        )
        pool.add("list", list(map(wl.Hypothesis, "abcd")))
        pool.scores = {"list": [0, -1, -2, -3], "unchanged": [0, -1, -1, -1], "length": [0] * 4}
        for part in ("decoder", "llm"):
            pool.scores[part] = [4 * (part in informative and text == right) + chance.gauss(-8, 1) for text in range(4)]
        pools.append(pool)
        references.append("abcd"[right])
    return pools, references


NEEDS = {"list": (), "decoder": (), "llm": ()}


def test_selection_finds_the_useful_part_drops_the_other_and_knows_how_sure_it_is():
    selection = fit_selection(*made_up_pools(300, {"decoder"}), NEEDS, "list")
    assert selection.weights.keys() & NEEDS.keys() == {"list", "decoder"}
    pools, references = made_up_pools(1000, {"decoder"}, seed=1)
    choices = [selection.choose(pool) for pool in pools]
    accuracy = sum(choice.text == right for choice, right in zip(choices, references, strict=True)) / 1000
    assert accuracy > 0.95
    assert sum(choice.confidence for choice in choices) / 1000 == pytest.approx(accuracy, abs=0.04)


def test_a_part_stays_while_another_reads_its_proposals():
    data = made_up_pools(300, {"llm"})
    assert "decoder" not in fit_selection(*data, NEEDS, "list").weights
    assert "decoder" in fit_selection(*data, NEEDS | {"llm": ["decoder"]}, "list").weights


@pytest.mark.parametrize(("helped", "harmed", "is_kept"), [(7, 3, True), (5, 4, False)])
def test_thirty_dev_rows_can_show_a_gain(helped, harmed, is_kept):
    pools, _ = made_up_pools(30, set())
    references = ["b" if row % 3 == 0 and row // 3 < helped else "a" for row in range(30)]
    for row, (pool, right) in enumerate(zip(pools, references, strict=True)):
        prefers_b = right == "b" or (row % 6 == 1 and row // 6 < harmed)
        pool.scores["decoder"] = [-9, 0, -9, -9] if prefers_b else [0, -9, -9, -9]
    assert (fit_selection(pools, references, {"list": (), "decoder": ()}, "list") is not None) == is_kept


@pytest.mark.parametrize("count", [3, 15, 200])
def test_noise_does_not_pass_for_a_gain(count):
    assert [fit_selection(*made_up_pools(count, set(), seed), NEEDS, "list") for seed in range(5)] == [None] * 5


@pytest.mark.parametrize(
    ("reference", "output"),
    [
        ("JOHN'S FLIGHT", "JOHN'S T SHIRT IS $3.50 OK"),
        ("john's flight", "john's t shirt is $3.50 ok"),
        ("John's flight, please.", "John's T-shirt is $3.50, OK?"),
    ],
)
def test_output_follows_the_references_and_targets_keep_their_words(reference, output):
    style = Style.of([reference])
    assert style.output(style.target(reference)) == reference
    assert style.output(style.candidate("John's T-shirt is $3.50, OK?")) == output


@settings(derandomize=True)
@given(st.text("aZéß9 '’-.,!$你。\t"), st.sampled_from(["upper", "lower", "mixed"]), st.booleans())
def test_restyling_never_changes_the_words(text, case, punctuated):
    style = Style(case=case, punctuated=punctuated)
    assert basic(style.output(style.candidate(text))) == basic(text)


@pytest.mark.parametrize(("change", "complaint"), [(Tensor.neg, "was trained on"), (None, "is incomplete")])
def test_a_base_with_one_other_or_missing_matrix_is_refused(text_run, tiny_llm, tmp_path, change, complaint):
    path = shutil.copytree(tiny_llm, tmp_path / "llm") / "model.safetensors"
    tensors, name = read_tensors(Path(tiny_llm, path.name)), "model.layers.2.mlp.up_proj.weight"
    matrix = tensors.pop(name)
    write_tensors(path, tensors | ({name: change(matrix)} if change else {}))
    with pytest.raises(wl.WlError, match=complaint):
        wl.load(text_run, llm=str(path.parent))


def test_test_rows_that_were_trained_on_are_reported(text_run, tmp_path, capsys):
    wl.correct(text_run.parent / "lists.jsonl", text_run, tmp_path / "out.jsonl")
    assert "has seen 18 of these rows" in capsys.readouterr().err


def test_spoken_signs_are_not_punctuation():
    assert Style.of(["a b"]).candidate("AT&T, C#: up 5% to -3.") == "at&t c# up 5% to -3"
    assert Style.of([]).candidate("Hello, world.") == "Hello, world."
