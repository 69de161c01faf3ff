"""The guided audio branch, which starts from Whisper's own cross-attention."""

from dataclasses import replace

import pytest
import torch
import transformers
from test_llm import ARCHITECTURES, CPU, make_writer, utterance
from tiny_models import write_llm, write_whisper

from wl.models.prefix_tree import PrefixTree


@pytest.fixture(scope="module")
def writer(tiny_llm, tiny_whisper):
    return make_writer(tiny_llm, tiny_whisper, None)


@pytest.mark.parametrize("architecture", ["llama 2", "llama 3"])
@pytest.mark.parametrize(("hypothesis", "language"), [("fares", "en"), ("show me fares from denver", "de")])
def test_the_guide_listens_where_whisper_does_whatever_the_prompt(
    tmp_path, tiny_whisper, architecture, hypothesis, language
):
    writer = make_writer(write_llm(tmp_path, **ARCHITECTURES[architecture]), tiny_whisper, None)
    clip, text, whisper = replace(utterance(hypothesis), language=language), "to miami", writer.guide.whisper
    branches = writer.branches(clip.row, [text])
    fused = writer.bind_audio([branches], [clip])
    writer.model.logprobs(PrefixTree.build([branches], CPU), fused)

    library = transformers.WhisperModel.from_pretrained(tiny_whisper, attn_implementation="eager").decoder
    tokens = torch.tensor([whisper.prompt(language) + whisper.tokens(text)[:-1]])
    expected = library(tokens, encoder_hidden_states=clip.load_features()[None], output_attentions=True)
    for layer, weights in enumerate(expected.cross_attentions):
        queries, keys, _ = fused.guidance.cross_attention(layer)
        found = (queries @ keys.mT / keys.shape[-1] ** 0.5).softmax(-1)
        torch.testing.assert_close(found[:, :, -3:], weights[:, :, -3:], atol=1e-4, rtol=1e-3)


def test_a_batch_of_trees_scores_as_separate_texts_do(writer):
    clips = [utterance("to boston", frames=5), utterance("show me fares to denver", frames=30)]
    texts = ["to austin", "to miami from boston", "fares"]
    expected = [[writer.score([clip], [[text]])[0][0] for text in texts] for clip in clips]
    torch.testing.assert_close(writer.score(clips, [texts] * 2), expected, atol=1e-3, rtol=1e-4)


def test_writing_through_the_cache_agrees_with_scoring(writer):
    """The rows end at different steps, and the last runs past the positions that this Whisper has."""
    clips = [utterance(text, frames=frames) for text, frames in (("to boston", 5), ("fares", 30), ("to a miami", 11))]
    begun = [replace(writer.generation(clip.row), limit=limit) for clip, limit in zip(clips, (9, 3, 30), strict=True)]
    for clip, written in zip(clips, writer.complete(begun, clips), strict=True):
        branches = writer.branches(clip.row, [""])._replace(continuations=[written.tokens])
        logprob = writer.model.logprobs(PrefixTree.build([branches], CPU), writer.bind_audio([branches], [clip]))
        assert written.logprob == pytest.approx(logprob.item(), abs=1e-2)


@pytest.mark.parametrize("shape", [{"heads": 8}, {"heads": 3, "width": 72}, {"layers": 1}, {"multilingual": False}])
def test_any_whisper_guides_and_is_heard(tmp_path, tiny_llm, shape):
    writer = make_writer(tiny_llm, write_whisper(tmp_path, **shape), None)
    clips = [utterance("to boston", frames=frames, width=shape.get("width", 32)) for frames in (8, 9)]
    [one], [other] = writer.score(clips, [["to austin"]] * 2)
    assert abs(one - other) > 1e-3
