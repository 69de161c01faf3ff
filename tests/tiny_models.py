"""Tiny models with random weights and real tokenizers, written to folders so that they load as users' models do."""

import io

import sentencepiece
import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

SENTENCES = [
    f"{opening} from {origin} to {destination}"
    for opening in ("flights", "show me fares", "john's trip")
    for origin in ("boston", "denver", "dallas")
    for destination in ("austin", "miami")
]
WHISPER_CONTROLS = ["endoftext", "startoftranscript", "en", "de", "translate", "transcribe", "nospeech", "notimestamps"]


def byte_level_tokenizer():
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=340, initial_alphabet=pre_tokenizers.ByteLevel.alphabet(), show_progress=False
    )
    tokenizer.train_from_iterator([f" {text}" for text in SENTENCES], trainer)
    return tokenizer


def write_whisper(folder, seed=0, mels=80, width=32, heads=2, layers=2, multilingual=True):
    tokenizer = byte_level_tokenizer()
    tokenizer.add_special_tokens([f"<|{name}|>" for name in WHISPER_CONTROLS])
    token = {name: tokenizer.token_to_id(f"<|{name}|>") for name in WHISPER_CONTROLS}
    ends = dict.fromkeys(["pad_token_id", "bos_token_id", "eos_token_id"], token["endoftext"])
    ends |= {"decoder_start_token_id": token["startoftranscript"], "begin_suppress_tokens": [token["endoftext"]]}
    sizes = {"layers": layers, "attention_heads": heads, "ffn_dim": 64}
    config = transformers.WhisperConfig(
        vocab_size=tokenizer.get_vocab_size(),
        num_mel_bins=mels,
        d_model=width,
        max_target_positions=24,
        init_std=0.3,
        **{f"{side}_{key}": size for side in ("encoder", "decoder") for key, size in sizes.items()},
        **ends,
    )
    torch.manual_seed(seed)
    model = transformers.WhisperForConditionalGeneration(config)
    model.proj_out.weight.data[token["endoftext"]].normal_(std=0.3)  # as padding, it is 0 and cannot be learned
    model.generation_config = transformers.GenerationConfig(
        is_multilingual=multilingual,
        lang_to_id={f"<|{code}|>": token[code] for code in ("en", "de")},
        # Bytes that are not printable ASCII would not survive the trip from tokens to text and back.
        suppress_tokens=[id for id in range(token["endoftext"]) if not tokenizer.decode([id]).strip().isalnum()],
        **ends,
    )
    model.save_pretrained(folder)
    tokenizer.save(str(folder / "tokenizer.json"))
    return str(folder)


def write_llm(folder, family="llama", tokens="bytes", seed=0, **shape):
    folder.mkdir(parents=True, exist_ok=True)
    if tokens == "bytes":
        tokenizer = transformers.PreTrainedTokenizerFast(
            tokenizer_object=byte_level_tokenizer(), bos_token="<s>", eos_token="</s>", pad_token="</s>"
        )
    else:
        trained = io.BytesIO()
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(SENTENCES),
            model_writer=trained,
            model_type="bpe",
            vocab_size=340,
            byte_fallback=True,
            minloglevel=2,
        )
        (folder / "tokenizer.model").write_bytes(trained.getvalue())
        tokenizer = transformers.LlamaTokenizer.from_pretrained(folder)
    tokenizer.save_pretrained(folder)
    shape = {"num_hidden_layers": 4, "num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 16} | shape
    config = transformers.AutoConfig.for_model(
        family, vocab_size=len(tokenizer) + 8, hidden_size=64, intermediate_size=64, initializer_range=0.2, **shape
    )
    torch.manual_seed(seed)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    return str(folder)
