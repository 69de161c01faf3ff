"""The largest inputs we accept. Anything past these is refused."""

MAX_CLIP_SECONDS = 30.0  # Whisper's window; `wl transcribe` cuts longer recordings at pauses
CLIP_TOLERANCE_SECONDS = 0.3  # tools cut at whole codec frames, so this much more is accepted and trimmed off
MAX_HOTWORDS = 10_000
MAX_HOTWORD_CHARACTERS = 100
MAX_HYPOTHESES = 1_000
MAX_LINE_BYTES = 4 * 1024 * 1024
MAX_TEXT_CHARACTERS = 200_000
MAX_PROMPT_TOKENS = 8_192
