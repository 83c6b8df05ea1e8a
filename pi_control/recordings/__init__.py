"""Bags and CSV in; fitted models, reports and pictures out."""
