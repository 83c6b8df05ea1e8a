"""The default solver: moment matching forward, desirability backward."""
