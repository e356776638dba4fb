"""From a graph to its batches: planning, scheduling, interpreting and checkpoints."""
