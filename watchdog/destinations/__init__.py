"""Where alerts go. Each destination is its own files and one line in `registry`."""
