"""The export to ONNX: a graph of standard operators, in double precision."""

from beam_nb.export.onnx.convert import export, scores_of, to_onnx

__all__ = ["export", "scores_of", "to_onnx"]
