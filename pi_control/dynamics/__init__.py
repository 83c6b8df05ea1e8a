"""The learned model of a robot, and the estimate of its state."""
