"""What only a long-running process needs: loops, signals, reloads, health and HTTP."""
