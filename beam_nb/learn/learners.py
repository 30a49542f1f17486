"""The learners of a fitted model. To add one, write a subclass of Learner and list it here."""

from beam_nb.learn.count_tables import CountTables
from beam_nb.learn.fit import Fit
from beam_nb.learn.learner import BaseLearner, Learner, StoredArrays
from beam_nb.learn.linear.learner import LinearLearner
from beam_nb.learn.sample.id_sketch import IdSketch
from beam_nb.learn.text.margins import MarginLearner
from beam_nb.learn.trees.learner import TreeLearner
from beam_nb.learn.weights.learner import WeightLearner

BASE_LEARNER: BaseLearner = WeightLearner()
LEARNERS: list[Learner] = [
    MarginLearner(),
    LinearLearner(),
    TreeLearner(),
]


def read_fit(arrays: StoredArrays, tables: CountTables) -> Fit:
    """Undo Fit.arrays. Raise ValueError unless the arrays have the sizes and ranges that the kernels trust."""
    base = BASE_LEARNER.read(arrays, tables)
    additions = [learner.read(arrays, tables) for learner in LEARNERS]
    id_sketch = IdSketch.from_arrays(arrays["id_buckets"], arrays["id_moments"]) if "id_buckets" in arrays else None
    return Fit(base, tuple(part for part in additions if part), id_sketch)
