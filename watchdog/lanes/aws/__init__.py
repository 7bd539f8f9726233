"""Amazon EC2 instances."""
