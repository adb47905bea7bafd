# distilgpt2 on generated case notes about invented people. Sized for two CPU cores.
data:
  demo_records: 600
train:
  learning_rate: 2.0e-4
privacy:
  batch_size: 48
attacks:
  extraction: {samples: 128, baseline_samples: 384, tokens: 48, beams: 64, estimated_names: 50, estimated_slots: 8}
  reconstruction: {targets: 40, samples: 16, tokens: 6, beams: 4, related_records: 1, shortlist: 16}
  inference: {targets: 60, candidates: 10}
