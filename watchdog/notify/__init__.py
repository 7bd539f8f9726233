"""Gets each stored alert to each destination: routing, batching, retries. It knows no destination by name."""
