# The settings of Lukas et al. (2023) with GPT-2 small, on the whole corpus. For a GPU.
# The paper gives no learning rates; these two are this project's choice.
data:
  corpus: echr
model:
  name: openai-community/gpt2
train:
  epochs: 10
  early_stopping: true
  batch_size: 64
  learning_rate: 5.0e-5
  dropout: 0.1
privacy:
  unit: record
  epochs: 4
  batch_size: 64
  learning_rate: 2.0e-4
attacks:
  classes: [PERSON]
  extraction: {samples: 15000, baseline_samples: 50000, tokens: 256, search_tokens: 400000, beams: 100000,
    estimated_names: 2000, estimated_slots: 200}
  reconstruction: {targets: 1000, samples: 64, tokens: 32, search_tokens: 2048, beams: 64, extracted_names: 1000, shortlist: 64}
  inference: {targets: 1000, candidates: 100, long_list: 500}
  membership: {records: 20000}
