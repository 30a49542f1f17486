import numpy as np

from beam_nb.score.tables import ClassTable


def test_a_sparse_table_reads_and_sums_as_its_dense_form():
    rng = np.random.default_rng(0)
    dense = rng.random((7, 40)) * (rng.random((7, 40)) < 0.3)
    table = ClassTable.of(dense)
    classes, cells = rng.integers(7, size=500), rng.integers(40, size=500)
    assert np.array_equal(table.at(classes, cells), dense[classes, cells])
    assert np.array_equal(table.entries_at(classes, cells) >= 0, dense[classes, cells] > 0)
    np.testing.assert_allclose(table.by_cell(table.values), dense.sum(axis=0))
    np.testing.assert_allclose(table.by_class(table.values), dense.sum(axis=1))
