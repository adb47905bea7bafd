# distilgpt2 on generated case notes about invented people. Sized for two CPU cores.
data:
  demo_records: 360
train:
  learning_rate: 2.0e-4
attacks:
  extraction: {samples: 128, baseline_samples: 384, tokens: 48, search_tokens: 4500, beams: 600,
    estimated_names: 50, estimated_slots: 8}
  reconstruction: {targets: 40, samples: 8, tokens: 8, search_tokens: 48, beams: 8, related_records: 0,
    extracted_names: 24, shortlist: 12}
  inference: {targets: 48, candidates: 8}
