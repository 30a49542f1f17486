"""Counts an input's rows before any pipeline runs."""

from beam_nb.read.files.audit import BadRow, Receipt
from beam_nb.read.files.scan import Scanner
from beam_nb.read.files.source import FileSource


def count_rows(source: FileSource, enough: int) -> int:
    """Count the rows that a pass would use. Stop once past `enough`, or at a fault, which the pass will report."""
    bad_rows: list[BadRow] = []
    scanner = Scanner(source, None if source.rejects is None else bad_rows)
    count = 0
    for task in source.on_workers().file_groups():
        for block in task.blocks:  # These blocks are whole files, so no row is cut in two.
            receipt = Receipt(block.key)
            for _, is_used, _ in scanner.batches(block, receipt):
                count += int(is_used.sum())
                bad_rows.clear()
                if count > enough:
                    return count
            if receipt.failed:
                return count
    return count
