"""Counts an input's rows before any pipeline runs."""

from beam_nb.read.files.audit import BadRow, Receipt
from beam_nb.read.files.scan import Scanner
from beam_nb.read.files.source import FileSource


def count_rows(source: FileSource, enough: int) -> int:
    """Count the rows that a pass would use, but stop once past `enough`, or at a fault, which the pass will report."""
    bad_rows: list[BadRow] = []
    scanner = Scanner(source, None if source.rejects is None else bad_rows)
    count = 0
    for group in source.on_workers().file_groups():
        for block in group.blocks:  # each is a whole file or several, so no row is cut
            receipt = Receipt(block.key)
            for _, used, _ in scanner.batches(block, receipt):
                count += int(used.sum())
                bad_rows.clear()
                if count > enough:
                    return count
            if receipt.failed:
                return count
    return count
