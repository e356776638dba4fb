"""The layouts that image operators take. Without a layout, the first that fits is assumed."""

IMAGES = ("HWC", "CHW")
SEQUENCES = ("FHWC", "FCHW", "CFHW")
VOLUMES = ("DHWC", "CDHW", "FDHWC", "FCDHW", "CFDHW")

SEQUENCES_FIRST = IMAGES + SEQUENCES + VOLUMES
"""For operators that take four bare axes for a sequence."""

VOLUMES_FIRST = IMAGES + VOLUMES + SEQUENCES
"""For operators that take them for a volume."""
