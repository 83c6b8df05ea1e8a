"""The nodes' topics, services and parameters."""
