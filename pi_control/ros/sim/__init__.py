"""Simulated rigs as ROS nodes."""
