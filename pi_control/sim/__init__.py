"""Simulated rigs, whose parameters the controller never sees."""
