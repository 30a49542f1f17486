"""What a model keeps of its inputs, so that each counts once and no forgotten row can be guessed."""

import hashlib
import secrets
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace

from beam_nb.counts.totals import Totals
from beam_nb.read.files.identity import GUESSABLE_LINES, FileRecord


def _salted(salt: str, request: str) -> str:
    return hashlib.blake2b(request.encode(errors="surrogatepass"), salt=bytes.fromhex(salt), digest_size=16).hexdigest()


@dataclass(frozen=True)
class History:
    """The files and batches that were added to a model, and the requests that made it forget.

    A batch is rows that came from no file, and is known by a digest of its sums. A request is a text that says
    nothing of the rows, such as a file's path and times, and is kept only as a salted hash.
    """

    files: tuple[FileRecord, ...] = ()
    batches: frozenset[str] = frozenset()
    requests: Mapping[str, frozenset[str]] = field(default_factory=dict)  # by salt

    @classmethod
    def of_batch(cls, totals: Totals) -> "History":
        return cls(batches=frozenset([totals.digest()]))

    def inputs(self) -> Counter[object]:
        """Count the files and batches, each by what identifies it."""
        return Counter([*(record.digest or record.stamp for record in self.files), *self.batches])

    def overlaps(self, other: "History") -> bool:
        """Tell whether both hold some input. Files of a few lines can be equal by chance, so their stamps decide."""

        def marks(history: History) -> set[object]:
            return {*history.batches, *(r.digest if r.lines > GUESSABLE_LINES else r.stamp for r in history.files)}

        return not marks(self).isdisjoint(marks(other))

    def has_served(self, request: str) -> bool:
        """Tell whether the model has already forgotten the rows of this request."""
        return any(_salted(salt, request) in hashes for salt, hashes in self.requests.items())

    def joined(self, other: "History") -> "History":
        """Return the history of the sum of two models."""
        salts = {**self.requests, **other.requests}
        requests = {salt: frozenset().union(*(own.requests.get(salt, ()) for own in (self, other))) for salt in salts}
        return History(self.files + other.files, self.batches | other.batches, requests)

    def with_requests(self, requests: Collection[str]) -> "History":
        """Note requests to forget as served."""
        if not requests:
            return self
        salt = next(iter(self.requests), None) or secrets.token_hex(16)
        return self.joined(History(requests={salt: frozenset(_salted(salt, request) for request in requests)}))

    def without_requests(self, requests: Collection[str]) -> "History":
        """Let files that were added back be forgotten again."""
        left = {salt: hashes - {_salted(salt, text) for text in requests} for salt, hashes in self.requests.items()}
        return replace(self, requests={salt: hashes for salt, hashes in left.items() if hashes})

    def with_departed(self, records: Collection[FileRecord]) -> "History":
        """Note that these files have left their folders, so that no later update takes them for just rewritten."""
        return replace(self, files=tuple(own._replace(place=0) if own in records else own for own in self.files))

    def without_files(self, digests: Iterable[int]) -> "History":
        """Drop one record for each digest. If one is unknown, its rows came from some other file, whose digest
        must not give them away: so the shortest files are known by their stamps alone from then on.
        """
        wanted = Counter(digests)
        files = []
        for record in self.files:
            if wanted[record.digest]:
                wanted[record.digest] -= 1
            else:
                files.append(record)
        if wanted.total():
            files = [FileRecord(r.stamp, 0, 0, 0, 0, 0) if r.lines <= GUESSABLE_LINES else r for r in files]
        return replace(self, files=tuple(files))
