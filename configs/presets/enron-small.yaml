# distilgpt2 on a few short messages, with echr-small's learning rates. Sized for two CPU cores.
extends: echr-small
data:
  corpus: enron
  sample: {records: 440, min_chars: 60, max_chars: 240, named_share: 0}
split:
  control: 0.35
  heldout: 0.45
attacks:
  extraction: {samples: 64, baseline_samples: 192, tokens: 48, search_tokens: 6000, beams: 1000,
    estimated_names: 40, estimated_slots: 6}
  reconstruction: {targets: 20, samples: 8, tokens: 6, search_tokens: 96, beams: 16, extracted_names: 50, shortlist: 16}
  inference: {targets: 40, candidates: 10}
