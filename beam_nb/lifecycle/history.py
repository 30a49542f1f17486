"""What a model remembers of its inputs, so that each is counted once and no forgotten row can be guessed."""

import hashlib
import secrets
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace

from beam_nb.counts.totals import Totals
from beam_nb.read.files.identity import GUESSABLE_LINES, FileRecord


def _salted_hash(salt: str, request: str) -> str:
    return hashlib.blake2b(request.encode(errors="surrogatepass"), salt=bytes.fromhex(salt), digest_size=16).hexdigest()


def _is_guessable(record: FileRecord) -> bool:
    """Tell whether a file is so short that its digest would confirm a guess at its rows."""
    return record.lines <= GUESSABLE_LINES


def _may_have_grown_from(record: FileRecord, others: Iterable[FileRecord]) -> bool:
    """Tell whether a file shares an anchor with one of the others, or is a longer file under the same name."""
    return bool(record.anchors) and any(
        record.anchors & other.anchors or (record.place == other.place and record.size > other.size) for other in others
    )


@dataclass(frozen=True)
class History:
    """The files and batches that were added to a model, and the requests that made it forget rows.

    A file is known by the *digest* of its bytes, or by its *stamp*, a hash of its path and time. A batch is rows that
    came from no file, and is known by a digest of its sums. A request is a text that says nothing of the rows, such as
    a file's path and times, and only a salted hash of it is kept.
    """

    files: tuple[FileRecord, ...] = ()
    batches: frozenset[str] = frozenset()
    requests: Mapping[str, frozenset[str]] = field(default_factory=dict)  # hashes, by salt; a merge brings more salts

    @classmethod
    def of_batch(cls, totals: Totals) -> "History":
        return cls(batches=frozenset([totals.digest()]))

    @property
    def n_requests(self) -> int:
        return sum(map(len, self.requests.values()))

    def inputs(self) -> Counter[object]:
        """Count the files and batches by their digests. A file whose digest was erased goes by its stamp."""
        return Counter([*(record.digest or record.stamp for record in self.files), *self.batches])

    def overlaps(self, other: "History") -> bool:
        """Tell whether the two histories share a file or a batch."""
        return not self._distinctive_inputs().isdisjoint(other._distinctive_inputs())

    def _distinctive_inputs(self) -> set[object]:
        # Files of a few lines can be equal by chance, so they go by their stamps.
        return {*self.batches, *(record.stamp if _is_guessable(record) else record.digest for record in self.files)}

    def has_served(self, request: str) -> bool:
        """Tell whether the model has already forgotten the rows of this request."""
        return any(_salted_hash(salt, request) in hashes for salt, hashes in self.requests.items())

    def joined(self, other: "History") -> "History":
        """Return the history of the sum of two models."""
        requests = dict(self.requests)
        for salt, hashes in other.requests.items():
            requests[salt] = requests.get(salt, frozenset()) | hashes
        return History(self.files + other.files, self.batches | other.batches, requests)

    def with_requests(self, requests: Collection[str]) -> "History":
        """Record these requests to forget as served."""
        if not requests:
            return self
        salt = next(iter(self.requests), None) or secrets.token_hex(16)
        return self.joined(History(requests={salt: frozenset(_salted_hash(salt, request) for request in requests)}))

    def without_requests(self, requests: Collection[str]) -> "History":
        """Drop these requests, so that files which were added back can be forgotten again."""
        remaining = {
            salt: hashes - {_salted_hash(salt, request) for request in requests}
            for salt, hashes in self.requests.items()
        }
        return replace(self, requests={salt: hashes for salt, hashes in remaining.items() if hashes})

    def with_departed(self, departed: Collection[FileRecord]) -> "History":
        """Erase the folder and name of files that have left their folders, so that no later update reports them."""
        files = tuple(record._replace(place=0) if record in departed else record for record in self.files)
        return replace(self, files=files)

    def without_files(self, digests: Iterable[int]) -> "History":
        """Drop one record for each digest, as its rows are forgotten.

        If a digest is unknown, those rows were added from some other file, whose digest must not give them away. So
        every guessable file is then reduced to its stamp.

        No anchor may cover a forgotten row either. So a file that may have grown from a dropped one loses its anchors.
        If the forgotten rows have no anchors to tell by, every file loses them.
        """
        to_drop = Counter(digests)
        files = []
        dropped = []
        for record in self.files:
            if to_drop[record.digest]:
                to_drop[record.digest] -= 1
                dropped.append(record)
            else:
                files.append(record)
        if to_drop.total():
            files = [FileRecord(record.stamp, 0, 0, 0, 0, 0) if _is_guessable(record) else record for record in files]
        if to_drop.total() or not all(record.anchors for record in dropped):
            return replace(self, files=tuple(record.without_anchors() for record in files))
        files = [record.without_anchors() if _may_have_grown_from(record, dropped) else record for record in files]
        return replace(self, files=tuple(files))
