# The settings of Lukas et al. (2023) with GPT-2 small, on Yelp's reviews of health businesses. For a GPU.
extends: echr
data:
  corpus: yelp-health
