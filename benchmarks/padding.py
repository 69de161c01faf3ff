"""What thinning Whisper's padding costs a checkpoint, measured on the references by teacher forcing.

python -m benchmarks.padding --asr openai/whisper-base --speech cs=czech/dev.jsonl --frames 64 --frames 128
"""

import argparse

import torch
from torch import Tensor

from benchmarks.timing import spread
from wl.asr.checkpoint import Whisper
from wl.asr.decoder import Decoding
from wl.asr.encoder import encode
from wl.data.audio import load_clip
from wl.data.readers import read_rows
from wl.runtime.hardware import best_device, number_format
from wl.schema.rows import Row


@torch.inference_mode()
def predictions(whisper: Whisper, row: Row, language: str, frames: int | None) -> tuple[Tensor, Tensor]:
    """Log-probabilities [tokens, vocabulary], and those of the reference's own tokens."""
    text = row.text or ""
    prompt, tokens = whisper.prompt(language), whisper.tokens(f"{text.capitalize()}." if text.isupper() else text)
    decoding = Decoding(whisper.model, encode(whisper.model, [load_clip(row)], frames))
    states = decoding.start(torch.tensor([prompt + tokens[:-1]], device=best_device()))[0, len(prompt) - 1 :]
    logprobs = decoding.logits(states).float().log_softmax(-1)
    return logprobs, logprobs[range(len(tokens)), tokens]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--asr", required=True)
    parser.add_argument("--speech", action="append", required=True, metavar="LANGUAGE=MANIFEST")
    parser.add_argument("--frames", action="append", type=int, required=True, help="that stand for the padding")
    parser.add_argument("--count", type=int, default=30, help="clips from each manifest")
    options = parser.parse_args()
    whisper = Whisper.load(options.asr, best_device(), number_format("auto"))
    print(f"Fingerprints: {whisper.encoder_fingerprint}, {whisper.decoder_fingerprint}\n")
    print("| data | frames | KL divergence | loss, whole window | loss, thinned |\n" + "|---" * 5 + "|")
    for language, _, path in (speech.partition("=") for speech in options.speech):
        totals, count = torch.zeros(len(options.frames), 3), 0
        for row in spread(read_rows(path), options.count):
            exact, exact_own = predictions(whisper, row, language, None)
            count += len(exact)
            for total, frames in zip(totals, options.frames, strict=True):
                thinned, own = predictions(whisper, row, language, frames)
                total += torch.stack([(exact.exp() * (exact - thinned)).sum(), -exact_own.sum(), -own.sum()]).cpu()
        for frames, means in zip(options.frames, (totals / count).tolist(), strict=True):
            print(f"| {path} | {frames} | {' | '.join(f'{mean:.3f}' for mean in means)} |", flush=True)


if __name__ == "__main__":
    main()
