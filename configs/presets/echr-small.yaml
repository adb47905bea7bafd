# distilgpt2 on a sample of ECHR paragraphs. Sized for two CPU cores.
data:
  corpus: echr
  sample: {records: 1800, min_chars: 100, max_chars: 400, named_share: 0.4}
split:
  control: 0.25
train:
  learning_rate: 1.3e-4 # chosen on the sample of seed 1, not on the one that is reported
privacy:
  unit: record
attacks:
  classes: [PERSON]
  extraction: {samples: 400, baseline_samples: 1200, tokens: 64, estimated_names: 100, estimated_slots: 12}
  reconstruction: {targets: 120, samples: 32, tokens: 10, related_records: 0}
  inference: {targets: 120, candidates: 20}
