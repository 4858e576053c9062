"""Conservative policy iteration."""
