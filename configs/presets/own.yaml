# Your own text, in any format that `leakgauge inspect` reads. The batch sizes follow its size.
data:
  corpus: own
