"""From samples to a better model: windows, the learner, refits, saved models."""
