"""Running the attacks on a model, and marking their answers as trials."""
