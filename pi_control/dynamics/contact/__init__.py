"""A pusher and rigid objects in the plane, with quasi-dynamic contact."""
