"""The controller, the watchdog, and the listener of `check`."""
