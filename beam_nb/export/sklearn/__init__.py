"""The export to scikit-learn. `standalone` is the code that an export runs, and the other modules configure it."""

from beam_nb.export.sklearn.convert import Branch, branch_of, export, to_sklearn

__all__ = ["Branch", "branch_of", "export", "to_sklearn"]
