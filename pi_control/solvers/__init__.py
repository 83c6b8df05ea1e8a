"""Costs and planners."""
