"""The HTML report, and other pictures."""
