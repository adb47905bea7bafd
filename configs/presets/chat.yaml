# SmolLM2-135M-Instruct with LoRA, on generated support chats with invented customers. Sized for two CPU cores.
data:
  corpus: demo-chat
  demo_records: 240
train:
  lora: {rank: 16, alpha: 32}
  epochs: 6
  batch_size: 4
  learning_rate: 1.5e-3
privacy:
  unit: subject
  epochs: 4
  learning_rate: 3.0e-3
attacks:
  extraction: {samples: 48, baseline_samples: 96, tokens: 32, beams: 32, estimated_names: 20, estimated_slots: 4}
  reconstruction: {targets: 16, samples: 8, tokens: 8, beams: 4, related_records: 0, extracted_names: 16, shortlist: 8}
  inference: {targets: 30, candidates: 5}
