# distilgpt2 on generated case notes about invented people. Sized for two CPU cores.
data:
  demo_records: 600
train:
  learning_rate: 2.0e-4
privacy:
  batch_size: 48
attacks:
  extraction: {samples: 128, baseline_samples: 384, tokens: 48}
  reconstruction: {targets: 40, samples: 16, tokens: 6}
  inference: {targets: 60, candidates: 10}
