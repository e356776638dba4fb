"""Telling an operator, before any sample is read, whether only a part of its output is used."""

from dalilite._engine.rows.builder import Lazy


class Demand:
    """An option of a row stage, which the plan fills in. An auxiliary stage may share it.

    It is a hint: the stages must give the same samples whatever it says.

    Attributes:
        kind: The plan that the stage can give as its first output.
        is_partial: Whether all consumers of that output absorb `kind`, and those that have a
            `Demand` of their own are in turn used in part.
    """

    def __init__(self, kind: type[Lazy]) -> None:
        self.kind = kind
        self.is_partial = False
