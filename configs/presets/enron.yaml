# The settings of Lukas et al. (2023) with GPT-2 small, on Enron's e-mail. For a GPU.
extends: echr
data:
  corpus: enron
