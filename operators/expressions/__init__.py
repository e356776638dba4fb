"""Element-wise arithmetic, compiled a whole chain at a time."""
