"""The controller: learn, plan, limit, stop."""
