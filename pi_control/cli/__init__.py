"""The `pi-control` command."""
