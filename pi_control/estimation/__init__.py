"""From joint states to a state estimate: sample checks, sensor noise, delay, the filter."""
