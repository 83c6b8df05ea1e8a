"""Planning pushes: trajectory optimisation and the contact RRT."""
