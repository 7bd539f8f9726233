"""Running GPU jobs on a Slurm cluster."""
