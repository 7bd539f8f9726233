"""Tells the log how far a migration has got."""


def log_progress(part: str, done: int, rows: int) -> None:
    import structlog  # Commands that only read import this package too, and start quicker without.

    structlog.get_logger().info("migrating the state", part=part, done=done, of=rows)
