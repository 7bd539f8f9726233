"""TOML and the environment in, validated settings out."""
