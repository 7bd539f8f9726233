"""A signed event for each alert, for a site's own automation."""
