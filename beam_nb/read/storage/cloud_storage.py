"""Google Cloud Storage, through the client that Beam makes. Beam's own calls know no generations."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, BinaryIO

import requests
import urllib3
from google.api_core import exceptions
from google.auth.exceptions import GoogleAuthError, TransportError
from google.cloud.storage import Client
from google.cloud.storage.retry import DEFAULT_RETRY

from beam_nb.beam_internals import cloud_storage_client, delete_in_cloud_storage
from beam_nb.errors import InputError, RunError, last_line, printable
from beam_nb.read.storage.objects import ObjectStore, bucket_and_name
from beam_nb.read.storage.store import AccessDenied, Entry, no_such_file

# The library's default for a write that has no condition is not to retry. Ours write the same bytes again.
_RETRY = DEFAULT_RETRY.with_delay(initial=0.1)
_PASSING_FAULTS = (
    exceptions.RetryError,
    exceptions.ServerError,
    exceptions.TooManyRequests,
    TransportError,
    requests.RequestException,
    urllib3.exceptions.HTTPError,
    ConnectionError,
)


@contextmanager
def _reported(path: str) -> Iterator[None]:
    """Tell bad input from a fault that may pass, which a runner retries."""
    try:
        yield
    except _PASSING_FAULTS as error:
        raise RunError(f"{printable(path)}: Cloud Storage kept failing: {last_line(error)}") from error
    except exceptions.NotFound as error:
        raise no_such_file(path) from error
    except (exceptions.Forbidden, exceptions.Unauthorized, GoogleAuthError) as error:
        kind = AccessDenied if isinstance(error, exceptions.Forbidden) else InputError
        raise kind(f"{printable(path)}: {last_line(error).rstrip('.')}. Check the Google credentials.") from error


def _entry(blob: Any) -> Entry:
    """Take the time from the blob. Beam's goes through the local time zone, and is an hour off in summer."""
    return Entry(f"gs://{blob.bucket.name}/{blob.name}", blob.size, round(blob.updated.timestamp() * 1e6) * 1000)


class CloudStorage(ObjectStore):
    def __init__(self, file_system: Any) -> None:
        """Without Beam's file system, the client has the application's default credentials."""
        self._file_system = file_system
        with _reported("gs://"):
            self._client = cloud_storage_client(file_system) if file_system else Client(project=None)

    def _blob(self, path: str) -> Any:
        bucket, name = bucket_and_name(path)
        return self._client.bucket(bucket).blob(name)

    def _described(self, path: str) -> Any:
        """Return the blob with its metadata, or None if there is none."""
        bucket, name = bucket_and_name(path)
        with _reported(path):
            return self._client.bucket(bucket).get_blob(name, retry=_RETRY) if name else None

    def status(self, path: str) -> Entry | None:
        blob = self._described(path)
        return blob and _entry(blob)

    def entries(self, prefix: str) -> Iterator[Entry]:
        bucket, start = bucket_and_name(prefix)
        with _reported(prefix):
            yield from map(_entry, self._client.list_blobs(bucket, prefix=start, retry=_RETRY))

    def generation(self, path: str) -> str:
        if not (blob := self._described(path)):
            raise no_such_file(path)
        return str(blob.generation)

    def version(self, path: str) -> str:
        return self.generation(path)

    def _download(self, path: str, **request: Any) -> bytes:
        """The library resumes a cut download at the same generation. Raw bytes are those that the size counts."""
        with _reported(path):
            return self._blob(path).download_as_bytes(raw_download=True, retry=_RETRY, **request)

    def read(self, path: str) -> bytes:
        return self._download(path)

    def read_range(self, path: str, start: int, end: int) -> bytes:
        return self._download(path, start=start, end=end - 1, checksum=None)

    def upload(self, file: BinaryIO, path: str) -> None:
        with _reported(path):
            self._blob(path).upload_from_file(file, content_type="application/octet-stream", retry=_RETRY)

    def replace(self, path: str, generation: str, data: bytes) -> bool:
        with _reported(path):
            try:
                self._blob(path).upload_from_string(
                    data, "application/octet-stream", if_generation_match=int(generation), retry=_RETRY
                )
            except exceptions.PreconditionFailed:
                return False
        return True

    def copy_within(self, source: str, destination: str) -> bool:
        """Copy by a rewrite, which goes on over as many calls as it needs. Beam's one call can time out."""
        old, new = self._blob(source), self._blob(destination)
        with _reported(source):
            token = new.rewrite(old, retry=_RETRY)[0]
            while token:
                token = new.rewrite(old, token=token, retry=_RETRY)[0]
        return True

    def delete(self, paths: Sequence[str]) -> None:
        if paths and (left := delete_in_cloud_storage(self._file_system, list(paths))):
            raise RunError(f"{printable(left[0])} could not be deleted.")
