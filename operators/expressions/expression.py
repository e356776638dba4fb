"""Where `operators/nn` still finds `Summand`."""

from .summand import Summand as Summand
