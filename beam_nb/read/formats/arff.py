"""The data section of Weka's ARFF."""

from beam_nb.read._split import Splitter
from beam_nb.read.formats.delimited import Delimited
from beam_nb.read.frame import Frame
from beam_nb.read.rows import Rows


class Arff(Delimited):
    def splitter(self, most: int) -> Splitter:
        return Splitter(len(self.layout.names), self.layout.dialect.separator or ",", "'\"", "%", True, most=most)

    def frame(self, rows: Rows) -> Frame:
        frame = super().frame(rows)
        for row in (rows.cells.buffer[rows.starts[:-1]] == ord("{")).nonzero()[0].tolist():
            frame.faults[row] = "sparse ARFF rows are not read. Save the file as LIBSVM, or as dense ARFF."
        return frame
