"""The CTC head: what it spells, what it scores, and its place in a run."""

import itertools
import math

import pytest
import torch

import wl
from wl.asr.ctc import BLANK, CtcHead, letter_classes
from wl.asr.encoder import Frames
from wl.correction.components import component_needs, load_components
from wl.correction.pipeline import Pipeline
from wl.correction.run import Run
from wl.data.dataset import Dataset
from wl.data.tensors import read_tensors

WHISPER_ALONE = {"llm.enabled": False, "train.precision": "fp32", "decoder.beams": 2}


def clip(speech, padding=3):
    return torch.randn(speech + padding, 8), torch.tensor([0.0] * speech + [2.0] * padding)


@pytest.mark.parametrize(
    "alphabet",
    [
        "aábcčdďeéěfghiíjklmnňoópqrřsštťuúůvwxyýzž",
        "абвгдеёжзийклмнопрстуфхцчшщъыьэюя",
        "कखगघचछजझटठडढणतथदधनपफबभमयरलवशषसह",
    ],
)
def test_an_alphabets_letters_stay_apart_from_each_other_and_from_the_space(alphabet):
    assert len(set(letter_classes(f"{alphabet} {alphabet}"))) == len(alphabet) + 1


def test_only_what_can_be_heard_is_spelled():
    assert letter_classes("Hello, World!") == letter_classes("hello world")
    assert letter_classes("他在") == letter_classes("她再") != letter_classes("我在")


def test_a_score_is_the_sum_over_every_alignment():
    torch.manual_seed(0)
    head, frames = CtcHead(8), Frames.join([clip(4)])
    logprobs, (a, b) = head(frames)[0][:, 0].tolist(), letter_classes("ab")
    chance = sum(
        math.exp(sum(frame[each] for frame, each in zip(logprobs, path, strict=True)))
        for path in itertools.product((a, b, BLANK), repeat=4)
        if [each for each, _ in itertools.groupby(path) if each != BLANK] == [a, b]
    )
    (scores,) = head.score(frames, [["ab", "abcde", ""]])
    assert scores == pytest.approx([math.log(chance), -math.inf, sum(frame[BLANK] for frame in logprobs)], abs=1e-4)


def test_a_clips_scores_do_not_depend_on_its_batch():
    torch.manual_seed(0)
    head, clips, texts = CtcHead(8), [clip(9), clip(20, padding=0), clip(6)], [["to", "go"], ["boston"], ["a", "b", ""]]
    alone = [head.score(Frames.join([each]), [choices])[0] for each, choices in zip(clips, texts, strict=True)]
    torch.testing.assert_close(head.score(Frames.join(clips), texts), alone, atol=1e-4, rtol=0)


def test_a_reference_too_long_for_its_clip_does_not_spoil_the_loss():
    head, short, usual = CtcHead(8), clip(2), clip(9)
    both, one = head.loss(Frames.join([short, usual]), ["boston", "to"]), head.loss(Frames.join([usual]), ["to"])
    assert both.item() == pytest.approx(one.item())


def test_a_run_trains_the_head_and_scores_every_candidate_with_it(tiny_dataset, tmp_path):
    schedule = {"decoder": {"epochs": 6, "batch_size": 4, "learning_rate": 0.003, "patience": 9}}
    run = wl.train(tiny_dataset, tmp_path / "run", dev=tiny_dataset, overrides=WHISPER_ALONE | schedule)
    components = load_components(run.plan, run.folder, component_needs(run.plan))
    pools = Pipeline(run.plan.config.pool, components).pools(Dataset.open(tiny_dataset).utterances)
    assert all(len(pool.scores["ctc"]) == len(pool.texts) for pool in pools)
    references = [[pool.utterance.row.text] for pool in pools]
    ctc = next(each for each in components if each.name == "ctc")
    trained = ctc.score(pools, references)
    ctc.whisper.ctc = CtcHead(ctc.whisper.whisper.model.config.d_model)
    assert all(after > before for after, before in zip(trained, ctc.score(pools, references), strict=True))


def test_a_frozen_encoder_has_no_head(tiny_dataset, tmp_path):
    frozen = WHISPER_ALONE | {"decoder.tune_encoder": False, "decoder.epochs": 1}
    wl.train(tiny_dataset, tmp_path / "run", dev=tiny_dataset, overrides=frozen)
    assert "ctc" not in component_needs(Run.open(tmp_path / "run").plan)
    assert all("lora_" in name for name in read_tensors(tmp_path / "run/decoder.safetensors"))
    with pytest.raises(wl.WlError, match="ctc_weight trains the encoder"):
        wl.train(tiny_dataset, tmp_path / "other", overrides=frozen | {"decoder.ctc_weight": 0.3})
