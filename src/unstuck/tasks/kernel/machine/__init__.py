"""The machine. This is all of the package that a sandbox can see, so it imports nothing else."""
