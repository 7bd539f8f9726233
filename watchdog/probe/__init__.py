"""What are they doing? Readings of machines, turned into samples of workloads."""
