"""The validated settings, and the presets."""
