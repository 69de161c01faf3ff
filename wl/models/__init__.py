"""What Whisper and the LLM share: pretrained weights, adapters and prefix trees."""
