"""The old path of the export to scikit-learn, which some tests still import."""

from beam_nb.export.sklearn import to_sklearn

__all__ = ["to_sklearn"]
