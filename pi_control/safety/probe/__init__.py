"""About a second of small, growing pulses, before an unknown arm's first motion."""
