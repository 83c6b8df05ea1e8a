"""Learning from recordings, and judging the result on held-out time."""
