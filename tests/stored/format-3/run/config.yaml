llm:
  enabled: true
  name: llm
  four_bit: false
  prompt: compact
  hypotheses: 5
  lora_rank: 1
  prompt_rows: 1
  key_norm: null
  first_layer: 2
  loss_on_prompt: false
  reads_tuned_list: true
audio:
  enabled: true
  encoder: whisper
  every: 3
  reduction: 2
  shared: true
  start: residual
  gate: 0.0
  learning_rate: null
  random_features: false
decoder:
  epochs: 5
  learning_rate: 0.01
  warmup: 0.05
  weight_decay: 0.01
  batch_size: 16
  patience: 3
  enabled: true
  tune_encoder: true
  padding_frames: 64
  lora_rank: 1
  beams: 2
  ctc_weight: 0.3
  augment: true
  masking: 0.2
  dropout: 0.1
pool:
  shortlist: 8
  leaders: 2
  word_cost: 2.0
train:
  epochs: 5
  learning_rate: 0.01
  warmup: 0.05
  weight_decay: 0.01
  batch_size: 16
  patience: 3
  max_steps: null
  batch_tokens: null
  checkpointing: false
  strategy: ddp
  precision: fp32
  seed: 0
selection: true
vet_references: true
