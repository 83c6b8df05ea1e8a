"""The parameters, and the files that hold them. Light enough for a launch file to import."""
