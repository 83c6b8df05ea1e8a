"""What guards the rig: monitors, limits and the stop."""
