"""Lambda Cloud instances. The folder is not called `lambda`, which Python reserves."""
