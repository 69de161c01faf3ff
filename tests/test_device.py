"""Every command on an accelerator: a GPU where there is one, and otherwise a stand-in that keeps a GPU's rules."""

import warnings
from contextlib import contextmanager

import numpy as np
import pytest
import stand_in
import torch
from test_llm import make_writer, utterance
from torch._dynamo.testing import CompileCounter

import wl
from wl.asr.checkpoint import Whisper
from wl.asr.decoder import Decoding
from wl.asr.encoder import encode
from wl.asr.search import Search
from wl.asr.strategies import Beams, Samples
from wl.asr.token_rules import TokenRules
from wl.data.tensors import read_notes, read_tensors
from wl.llm.speculative import Generation, SpeculativeDecoding
from wl.runtime import hardware
from wl.runtime.batching import prefetched
from wl.training.loop import Trainer
from wl.training.state import State

HAS_GPU = torch.cuda.is_available()
CLIPS = list(np.random.default_rng(0).uniform(-0.3, 0.3, (3, 16_000)).astype(np.float32))
NO_NOISE = {"decoder.augment": False, "decoder.masking": 0, "decoder.dropout": 0}  # each device draws its own


@contextmanager
def on(device):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(hardware, "_find_device", lambda: device)
        yield


@pytest.fixture
def waits():
    """Puts the test on the accelerator. Returns a function that counts the waits so far."""
    if not HAS_GPU:
        with on(stand_in.DEVICE), stand_in.StandIn() as device:
            yield device.waits.total
        return
    with on(torch.device("cuda", 0)), warnings.catch_warnings(record=True, action="always") as caught:
        torch.cuda.set_sync_debug_mode("warn")
        yield lambda: sum("synchronizing" in str(warning.message) for warning in caught)
        torch.cuda.set_sync_debug_mode("default")


def endless_search(name, kind):
    """Its end token is banned, so it takes every step that the decoder has room for."""
    whisper = Whisper.load(name, hardware.best_device(), torch.float32)
    whisper.model.generation_config.suppress_tokens, device = [], whisper.model.device
    banned = torch.arange(whisper.end, whisper.vocabulary_size, device=device)
    generators = [torch.Generator().manual_seed(seed) for seed in range(3)]
    strategy = Beams(whisper, 3, 4) if kind == "beams" else Samples(whisper, torch.ones(3, 4), generators, 20)
    prompts = torch.tensor([whisper.prompt("en")] * 3, device=device)
    decoding = Decoding(whisper.model, encode(whisper.model, CLIPS, 8))
    return Search(whisper, decoding, strategy, prompts, [999] * 3, TokenRules(banned, banned), 4)


def endless_writing(llm, whisper, preset):
    """No token ends it, and a random model rejects nearly every draft."""
    writer = make_writer(llm, whisper, preset)
    batch = [Generation([5, 6, 7 + row], [[8, 9, 10, 2]], limit=33) for row in range(3)]
    model = writer.model.to(hardware.best_device())
    return SpeculativeDecoding(model, batch, writer.bind_audio(batch, [utterance(frames=9)] * 3, reuse=True), end=-2)


@pytest.fixture(params=["beams", "samples", "the paper's llm", "guided llm"])
def begin_decoding(request, tiny_whisper, tiny_llm):
    with torch.no_grad():
        if request.param.endswith("llm"):
            yield lambda: endless_writing(tiny_llm, tiny_whisper, None if request.param == "guided llm" else "wl-m")
        else:
            yield lambda: endless_search(tiny_whisper, request.param)


def test_the_accelerator_refuses_to_mix_with_the_host_and_counts_waits(waits):
    there = torch.ones(2, device=hardware.best_device())
    with pytest.raises(RuntimeError, match="device"):
        there + torch.ones(2)
    with pytest.raises(TypeError):
        there.numpy()
    before = waits()
    doubled = 2 * there
    assert waits() == before
    assert doubled.tolist() == [2, 2]
    assert waits() == before + 1


def test_decoding_waits_for_the_device_once_in_eight_steps(waits, begin_decoding):
    decoding, waits_so_far = begin_decoding(), []
    step = decoding.step
    decoding.step = lambda: waits_so_far.append(waits()) or step()
    decoding.run()
    assert len(waits_so_far) > 16
    assert [count - waits_so_far[0] for count in waits_so_far] == [index // 8 for index in range(len(waits_so_far))]


def test_steps_compile_into_one_graph_with_no_break(begin_decoding, monkeypatch):
    monkeypatch.setattr("wl.asr.strategies.HOST", None)  # as on an accelerator
    torch.compiler.reset()
    compiled, plain, counter = begin_decoding(), begin_decoding(), CompileCounter()
    step = torch.compile(compiled.step, backend=counter, fullgraph=True, dynamic=False)
    for decoding in (compiled, plain):
        if isinstance(decoding, Search):
            decoding.tidy(make_room=True)
        decoding.step()  # the first leaves every tensor as the later ones find it
    for _ in range(5):
        step()
        plain.step()
    assert counter.frame_count == 1
    torch.testing.assert_close(tuple(compiled.open), tuple(plain.open))


@pytest.mark.skipif(not HAS_GPU, reason="needs a GPU")
def test_a_step_is_captured_as_a_cuda_graph(waits, begin_decoding):
    captured, plain, graph = begin_decoding(), begin_decoding(), torch.cuda.CUDAGraph()
    for decoding in (captured, plain):
        if isinstance(decoding, Search):
            decoding.tidy(make_room=True)
        decoding.step()
    with torch.cuda.graph(graph):
        captured.step()
    graph.replay()
    plain.step()
    torch.testing.assert_close(tuple(captured.open), tuple(plain.open))


@pytest.mark.parametrize("search", ["beam", "sample"])
def test_nbest_gives_the_hosts_lists(request, noise_manifest, tiny_nbest, tmp_path, search):
    def lists(name):
        settings = tiny_nbest | {"search": search, "samples": 12, "language": None}
        return [row.hypotheses[0] for row in wl.read_rows(wl.nbest(noise_manifest, tmp_path / name, **settings))]

    expected = lists("host")
    request.getfixturevalue("waits")
    found = lists("device")
    assert [text for text, _ in found] == [text for text, _ in expected]
    assert [score for _, score in found] == pytest.approx([score for _, score in expected], abs=0.05)


def test_training_gives_the_hosts_losses(request, tiny_dataset, tiny_recipe, tmp_path, monkeypatch):
    losses, step = [], Trainer.step
    monkeypatch.setattr(Trainer, "step", lambda self: losses.append(step(self)) or losses[-1])
    recipe = tiny_recipe | NO_NOISE | {"train.max_steps": 2, "train.checkpointing": True}
    wl.train(tiny_dataset, tmp_path / "host", dev=tiny_dataset, overrides=recipe)
    request.getfixturevalue("waits")
    wl.train(tiny_dataset, tmp_path / "device", dev=tiny_dataset, overrides=recipe)
    assert losses[4:] == pytest.approx(losses[:4], rel=0.05)


def test_correct_and_transcribe_give_the_hosts_words(request, tiny_dataset, tiny_run, tmp_path):
    def words(name):
        rows = wl.read_rows(wl.correct(tiny_dataset, tiny_run, tmp_path / f"{name}.jsonl", all_parts=True))
        return [row.parts for row in rows], wl.transcribe(speech, tiny_run, word_times=True).text

    speech = wl.read_rows(wl.__path__[0] + "/demo_corpus/dev.jsonl")[0].audio
    expected = words("host")
    request.getfixturevalue("waits")
    assert words("device") == expected
    assert expected[1]


def test_a_student_is_distilled(tiny_dataset, tiny_encoder, waits, tmp_path):
    overrides = {"decoder.epochs": 1, "decoder.batch_size": 4}
    wl.distill(tiny_encoder, tiny_dataset, tmp_path, dev=tiny_dataset, layers=1, vocabulary=20, overrides=overrides)
    assert all(weight.isfinite().all() for weight in read_tensors(tmp_path / "model.safetensors").values())


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_mixed_precision_learns_and_only_fp16_scales_its_loss(
    tiny_dataset, tiny_recipe, waits, tmp_path, monkeypatch, precision
):
    scalers, save = [], State.save
    monkeypatch.setattr(
        State, "save", lambda self, path: save(self, path) or scalers.append(read_notes(path)["scaler"])
    )
    recipe = tiny_recipe | {"train.precision": precision, "decoder.padding_frames": 8}
    run = wl.train(tiny_dataset, tmp_path, dev=tiny_dataset, overrides=recipe)
    for part in ("decoder", "llm"):
        weights = read_tensors(run.folder / f"{part}.safetensors")
        assert all(weight.isfinite().all() and weight.any() for name, weight in weights.items() if "lora_B" in name)
    assert {bool(scaler) for scaler in scalers} == {precision == "fp16"}


def test_the_next_batch_is_loaded_while_one_is_in_use(waits):
    asked = []
    batches = prefetched(str, (asked.append(number) or [number] for number in range(3)))
    assert (next(batches), asked) == (["0"], [0, 1])
    assert list(batches) == [["1"], ["2"]]


def test_a_gpu_that_torch_cannot_use_is_explained(monkeypatch, capsys):
    def refuse(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device\nmore")

    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch, "ones", refuse)
    assert hardware._working_gpu() is None
    assert "cannot use a GPU: CUDA error: no kernel image is available" in capsys.readouterr().err


def test_training_and_loading_leave_the_callers_random_numbers_alone(tiny_dataset, tiny_recipe, tiny_run, tmp_path):
    before = torch.get_rng_state()
    wl.train(tiny_dataset, tmp_path, dev=tiny_dataset, overrides=tiny_recipe | {"train.max_steps": 1})
    wl.load(tiny_run, all_parts=True)
    assert torch.equal(torch.get_rng_state(), before)
