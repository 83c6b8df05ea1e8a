"""Bags and CSV files, as recordings."""
