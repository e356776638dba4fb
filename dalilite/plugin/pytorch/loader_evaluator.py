"""Stands where DALI's LoaderEvaluator would be, to say what to use instead."""

raise ImportError(
    "dalilite has no loader_evaluator: print(pipe.profile()) tells how long the loop waited"
)
