"""The old path of `likeliest`, which a test still imports."""

from beam_nb.export.predictions.reasons import likeliest

__all__ = ["likeliest"]
