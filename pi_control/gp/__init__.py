"""The Gaussian process: online posterior, moments under uncertain inputs, hyper-parameters."""
