"""The cost of a plan: a list of terms, one in each file."""
