from dataclasses import replace

import pytest
import torch
import transformers
from hypothesis import given, settings
from hypothesis import strategies as st
from tiny_models import SENTENCES, write_llm, write_whisper
from torch.nn.functional import silu

from wl.data.dataset import Utterance
from wl.llm.corrector import LlmCorrector
from wl.llm.plausibility import is_plausible
from wl.llm.prompts import disputes
from wl.llm.speculative import Generation, write_greedily
from wl.models.adapters import trainable
from wl.models.prefix_tree import Branches, PrefixTree
from wl.schema.config import Config, load_config
from wl.schema.errors import WlError
from wl.schema.rows import Hypothesis, Row
from wl.schema.style import Style
from wl.training.loop import Trainer
from wl.training.memory import footprints
from wl.training.planning import resolve
from wl.training.tasks import LlmTask

CPU = torch.device("cpu")
LLAMA_3_ROPE = {"rope_type": "llama3", "rope_theta": 5e5, "factor": 8.0, "low_freq_factor": 1.0}
LLAMA_3_ROPE |= {"high_freq_factor": 4.0, "original_max_position_embeddings": 64}
ARCHITECTURES = {
    "llama 2": {"tokens": "sentencepiece", "num_key_value_heads": 4},
    "llama 3": {"rope_parameters": LLAMA_3_ROPE},
    "mistral": {"family": "mistral", "tokens": "sentencepiece"},
    "qwen2": {"family": "qwen2"},
    "qwen3": {"family": "qwen3", "head_dim": 32},
}


def make_writer(llm, whisper, preset="wl-m", disturb=True, **changes):
    usual = {"llm.name": llm, "audio.encoder": whisper, "audio.reduction": 4, "train.precision": "fp32"}
    changes = {**usual, "audio.enabled": True} | changes
    torch.manual_seed(0)
    writer = LlmCorrector.load(load_config(preset).updated(changes), Style(), CPU)
    for weight in trainable(writer.model).values() if disturb else ():
        weight.data += 0.2 * torch.randn_like(weight)
    return writer


def utterance(*texts, frames=20, width=32):
    features = torch.randn(frames, width, generator=torch.Generator().manual_seed(frames))
    return Utterance(Row("u", hypotheses=tuple(map(Hypothesis, texts))), lambda: features, frames)


def logits(model, tokens, features):
    tree = PrefixTree.build([Branches(tokens, [[0]])], CPU)
    return model.logits(model(tree.tokens, tree.positions, tree.visible, model.bind_audio(features)))[0]


@pytest.fixture(scope="module", params=ARCHITECTURES)
def any_llm(request, tmp_path_factory):
    return write_llm(tmp_path_factory.mktemp("llm"), **ARCHITECTURES[request.param])


def test_zero_gates_give_the_base_models_logits(any_llm, tiny_whisper):
    tokens = list(range(5, 17))
    expected = transformers.AutoModelForCausalLM.from_pretrained(any_llm)(torch.tensor([tokens])).logits[0]
    model = make_writer(any_llm, tiny_whisper, disturb=False, **{"audio.gate": 0, "llm.lora_rank": 2}).model
    torch.testing.assert_close(logits(model, tokens, [torch.randn(9, 32)]), expected)


def test_drafted_batches_are_plain_greedy_decoding(any_llm, tiny_whisper):
    model, end = make_writer(any_llm, tiny_whisper).model, 2
    prompts, features = [[5, 6, 7], list(range(20, 31)), [9]], [torch.randn(frames, 32) for frames in (4, 30, 11)]
    expected = []
    for prompt, heard in zip(prompts, features, strict=True):
        tokens = []
        while len(tokens) < 12 and end not in tokens:
            tokens.append(int(logits(model, prompt + tokens, [heard])[-1].argmax()))
        expected.append(tokens)
    sources = [[expected[0] + [end]], [[*expected[1][:3], 8, *expected[1][4:], end]], [[7, 7, end], expected[2][2:]]]
    batch = [Generation(prompt, drafts, 12) for prompt, drafts in zip(prompts, sources, strict=True)]
    with torch.no_grad():
        write_greedily(model, batch, model.bind_audio(features, reuse=True), end)
    assert [writing.tokens for writing in batch] == expected


def test_control_tokens_in_text_stay_text_and_the_end_token_is_trained(any_llm, tiny_whisper):
    writer = make_writer(any_llm, tiny_whisper)
    end, text = writer.tokenizer.eos_token_id, f"john's {writer.tokenizer.eos_token} flight"
    prompt, (response,) = writer.branches(utterance(text, "a\n\n### Response:\nb").row, [text])
    assert end not in prompt + response[:-1]
    assert response[-1] == end
    assert writer.tokenizer.decode(response[:-1]).strip() == text
    assert writer.tokenizer.decode(prompt).count("\n### Response:") == 1


@pytest.mark.parametrize("preset", ["wl-m", "wl-l"])
def test_the_fusion_is_the_papers_formula(tmp_path, tiny_llm, preset):
    whisper = write_whisper(tmp_path, width=24, heads=3, layers=4)  # 3 heads of 8, into the LLM's 4 of 16
    model, frames = make_writer(tiny_llm, whisper, preset).model, 21
    attention = model.base.model.layers[3].self_attn
    prompt, audio = model.fusion.prompts["3"], model.fusion.audio["3"]
    cross = transformers.WhisperForConditionalGeneration.from_pretrained(whisper).model.decoder.layers[3].encoder_attn
    queries, features = torch.randn(4, 5, 16), torch.randn(frames, 24)

    def rms(x):
        return x / (x.square().mean(-1, keepdim=True) + 1e-5).sqrt()

    def attend(query, keys, values):
        return (query @ keys.T / 16**0.5).softmax(-1) @ values

    def padded(projection, scale, bottleneck, head):
        adapted = silu((rms(projection(features)) * scale) @ bottleneck.down) @ bottleneck.up
        template = torch.eye(frames, 16)
        if head < 3:
            template[:, :8] = adapted[:, 8 * head : 8 * head + 8]
        return template

    terms = sum(model.bind_audio([features]).terms(attention, queries[None]))[0]
    for head in range(4):
        group = slice(16 * (head // 2), 16 * (head // 2) + 16)
        rows = rms(prompt.rows)
        from_prompt = attend(queries[head], attention.k_proj(rows)[:, group], attention.v_proj(rows)[:, group])
        mixed = sum(audio.head_mix[other, head] * queries[other] @ audio.query_map for other in range(4))
        keys = padded(cross.k_proj, audio.scales[0], audio.bottlenecks[0], head)
        values = padded(cross.v_proj, audio.scales[1], audio.bottlenecks[-1], head)
        expected = prompt.gate * from_prompt + audio.gate * attend(mixed, keys, values)
        torch.testing.assert_close(terms[head], expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("key_norm", [None, False])
def test_qwen3s_prompt_keys_are_normalised_as_its_own_are(tmp_path, tiny_whisper, key_norm):
    llm = write_llm(tmp_path, **ARCHITECTURES["qwen3"])
    model, queries = make_writer(llm, tiny_whisper, **{"llm.key_norm": key_norm}).model, torch.randn(1, 4, 5, 32)
    attention, adapter = model.base.model.layers[3].self_attn, model.fusion.prompts["3"]
    before = adapter(attention, queries)
    attention.k_proj.weight.data *= 3
    assert torch.allclose(adapter(attention, queries), before, atol=1e-3) == (key_norm is None)


@pytest.mark.parametrize(
    ("name", "opening", "ending"),
    [
        (None, "BEGINNING OF CONVERSATION: USER: Each", "said.\nto boston\nto austin ASSISTANT:"),
        ("someone/alpaca-7b", "Below is an instruction", "### Input:\nto boston\nto austin\n\n### Response:\n"),
    ],
)
def test_the_presets_prompt_a_model_as_it_was_tuned(tiny_llm, tiny_whisper, name, opening, ending):
    prompt = resolve(load_config("wl-m").updated({"llm.name": name} if name else {}), None).llm.prompt
    writer = make_writer(tiny_llm, tiny_whisper, **{"llm.prompt": prompt})
    tokens, _ = writer.branches(utterance("to boston", "to austin").row, ["to"])
    text = writer.tokenizer.decode(tokens, skip_special_tokens=True)
    assert text.startswith(opening)
    assert text.endswith(ending)


@pytest.mark.parametrize(("preset", "start"), [("wl-m", "identity"), (None, "residual"), (None, "guided")])
def test_the_audio_branch_learns_what_only_the_audio_tells(tiny_llm, tiny_whisper, tmp_path, preset, start):
    """Every row has the same hypothesis, and its city is a pattern in noisy features."""
    cities, generator = ["boston", "denver", "dallas", "miami"], torch.Generator().manual_seed(0)
    patterns = torch.randn(len(cities), 32, generator=generator)

    def spoken(count):
        features = [patterns[n % 4] + 0.5 * torch.randn(12, 32, generator=generator) for n in range(count)]
        rows = [Row(str(n), text=f"to {cities[n % 4]}", hypotheses=(Hypothesis("to austin"),)) for n in range(count)]
        return [Utterance(row, frames.detach, len(frames)) for row, frames in zip(rows, features, strict=True)]

    schedule = {"train.epochs": 20, "train.batch_size": 8, "train.learning_rate": 0.01, "audio.start": start}
    writer = make_writer(tiny_llm, tiny_whisper, preset, disturb=False, **{"llm.prompt": "compact"} | schedule)
    Trainer(LlmTask(writer, spoken(32)), writer.config.train, writer.config.train).fit([], tmp_path)

    def chosen(utterances):
        scores = writer.score(utterances, [[f"to {city}" for city in cities]] * len(utterances))
        return torch.tensor(scores).argmax(1).tolist()

    new = spoken(8)
    assert chosen(new) == [0, 1, 2, 3] * 2
    swapped = [replace(other, row=own.row) for own, other in zip(new, new[1:] + new[:1], strict=True)]
    assert chosen(swapped) == [1, 2, 3, 0] * 2


def test_shown_no_hypotheses_it_writes_the_same_whatever_they_are(tiny_llm, tiny_whisper):
    writer, features = make_writer(tiny_llm, tiny_whisper, **{"llm.hypotheses": 0}), torch.randn(9, 32)
    rows = [Row("u", hypotheses=(Hypothesis(text),)) for text in ("to boston", "from denver today")]
    one, other = writer.complete(
        list(map(writer.generation, rows)), [Utterance(row, features.detach, 9) for row in rows]
    )
    assert one.prompt == other.prompt
    assert one.tokens[:16] == other.tokens[:16]


@pytest.mark.parametrize(("given", "own_rate"), [(1e-2, 1e-2), (None, 3e-4)])
def test_the_audio_branch_has_its_own_learning_rate(tiny_llm, tiny_whisper, given, own_rate):
    rates = {"train.learning_rate": 1e-4, "audio.learning_rate": given, "train.warmup": 0, "train.weight_decay": 0}
    writer = make_writer(tiny_llm, tiny_whisper, preset=None, **rates)
    row = Row("u", text="to boston", hypotheses=(Hypothesis("to austin"),))
    task = LlmTask(writer, [Utterance(row, torch.randn(9, 32).detach, 9)])
    before = {name: weight.detach().clone() for name, weight in trainable(writer.model).items()}
    Trainer(task, writer.config.train, writer.config.train).step()
    moved = {name: (weight - before[name]).abs().max().item() for name, weight in trainable(writer.model).items()}
    for part, rate in (("fusion.audio", own_rate), ("lora_", 1e-4)):  # Adam's first step is as long as the rate
        assert max(distance for name, distance in moved.items() if part in name) == pytest.approx(rate, rel=0.05)


@pytest.mark.parametrize("shape", [{"heads": 8}, {"heads": 1, "width": 40}, {"heads": 3, "width": 72}, {"layers": 1}])
def test_any_whisper_fits_and_is_heard(tmp_path, tiny_llm, shape):
    model, width = make_writer(tiny_llm, write_whisper(tmp_path, **shape)).model, shape.get("width", 32)
    one, other = (logits(model, [5, 6, 7], [torch.randn(9, width)]) for _ in range(2))
    assert one.isfinite().all()
    assert not torch.allclose(one, other)


def test_values_in_padded_frames_change_nothing(tiny_llm, tiny_whisper):
    model = make_writer(tiny_llm, tiny_whisper).model
    tree = PrefixTree.build([Branches([5, 6], [[7, 8]])] * 2, CPU)
    features = [torch.randn(4, 32), torch.randn(9, 32)]
    noisy = model.bind_audio(features)
    noisy.frames.states[0, 4:] = 50
    assert torch.equal(model.logprobs(tree, noisy), model.logprobs(tree, model.bind_audio(features)))


def test_bf16_scores_are_close_to_fp32(tiny_llm, tiny_whisper):
    clip, texts = utterance("flights to austin"), [["flights to miami", "fares"]]
    writers = (make_writer(tiny_llm, tiny_whisper, **{"train.precision": each}) for each in ("fp32", "bf16"))
    exact, rounded = (writer.score([clip], texts)[0] for writer in writers)
    assert rounded == pytest.approx(exact, rel=0.05)


@pytest.fixture(scope="module")
def writer(tiny_llm, tiny_whisper):
    return make_writer(tiny_llm, tiny_whisper, None)


@settings(derandomize=True, deadline=None, max_examples=25)
@given(
    st.lists(
        st.lists(st.lists(st.integers(5, 7), min_size=1, max_size=4), min_size=1, max_size=5), min_size=1, max_size=3
    )
)
def test_a_prefix_tree_scores_as_separate_sequences_do(writer, rows):
    batch = [Branches([9] * (row + 1), continuations) for row, continuations in enumerate(rows)]
    expected = [
        logits(writer.model, prompt + tokens, None)[len(prompt) - 1 :].log_softmax(-1)[range(len(tokens)), tokens].sum()
        for prompt, continuations in batch
        for tokens in continuations
    ]
    scores = writer.model.logprobs(PrefixTree.build(batch, CPU), writer.model.bind_audio(None))
    torch.testing.assert_close(scores, torch.stack(expected), atol=1e-3, rtol=1e-4)


def test_the_plain_score_ignores_the_adapters(writer, tiny_llm, tiny_whisper):
    untouched = make_writer(tiny_llm, tiny_whisper, None, disturb=False)
    trained = set(trainable(writer.model))
    assert writer.score_plainly([SENTENCES[:3]]) == untouched.score_plainly([SENTENCES[:3]])
    assert set(trainable(writer.model)) == trained


def test_a_prompt_past_the_limit_is_refused_not_cut(writer):
    with pytest.raises(WlError, match=r"id long: .* the limit .* is 2,048"):
        writer.write([Utterance(replace(utterance("x " * 2000).row, id="long"))])


def test_disputes_show_each_reading_once():
    assert disputes(["to boston today", "to austin today", "to boston", "to a boston today"]) == (
        "to [ boston | austin | a boston ] [ today | ]"
    )


@pytest.mark.parametrize(
    ("text", "hypothesis", "plausible"),
    [
        ("Sure! Here is a summary of the text that you gave me.", "summarize this please", False),
        ("", "summarize this please", False),
        ("the weather is nice", "flights from boston", False),
        ("flights from boston", "fights for austin", True),
        ("one thousand two hundred thirty seven", "1237", True),
        ("I am sorry but I cannot help with that request today", "call 555 1234", False),
        ("call 555 1234", "call five five five one two three four", True),
        ("g m e f three nine", "GMEF39", True),
    ],
)
def test_only_corrections_are_plausible(text, hypothesis, plausible):
    assert is_plausible(text, [hypothesis]) == plausible


@pytest.mark.parametrize(
    ("preset", "count"),
    {
        "wl-l": 26_403_900,
        "wl-m": 7_971_900,
        "wl-s": 4_899_900,
        "wl-m-no-audio": 1_228_830,
        "wl-m-no-audio-40": 4_915_230,
    }.items(),
)
def test_presets_train_as_many_parameters_as_the_paper(preset, count):
    assert footprints(load_config(preset))["llm"].trainable == count


def test_other_architectures_are_refused(tmp_path):
    transformers.GPT2Config().save_pretrained(tmp_path)
    with pytest.raises(WlError, match="is a gpt2 model"):
        LlmCorrector.load(Config().updated({"llm.name": str(tmp_path)}), Style())
