# WL-M, the paper's best model: one bottleneck of 1/16 width for keys and values.
#   wl train wl-m --train DATA --dev DATA -o RUN
llm:
  name: PKU-Alignment/alpaca-7b-reproduced  # LLaMA-7B tuned on Alpaca
  prompt: null  # the paper's, in the format that the model was tuned on
  hypotheses: null
  lora_rank: 0
  prompt_rows: 10
  first_layer: 2
audio:
  enabled: true
  encoder: openai/whisper-large-v2
  every: 1
  reduction: 16
  shared: true
  start: identity
  gate: 1.0
decoder:
  enabled: false
train:
  epochs: 25
  learning_rate: 1.0e-3
  warmup: 0.0
  weight_decay: 0.01
  batch_size: 32
selection: false
