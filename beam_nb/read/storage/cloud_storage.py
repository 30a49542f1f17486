"""The store for Google Cloud Storage. It uses Beam's client directly, because Beam's own calls have no generations."""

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

# By default the library does not retry an unconditional write. Retrying ours is safe, as it writes the same bytes.
_RETRY = DEFAULT_RETRY.with_delay(initial=0.1)
_TRANSIENT_ERRORS = (
    exceptions.RetryError,
    exceptions.ServerError,
    exceptions.TooManyRequests,
    TransportError,
    requests.RequestException,
    urllib3.exceptions.HTTPError,
    ConnectionError,
)


@contextmanager
def _translating_errors(path: str) -> Iterator[None]:
    """Raise InputError for bad paths or credentials, and RunError for a transient fault, which a runner retries."""
    try:
        yield
    except _TRANSIENT_ERRORS as error:
        raise RunError(f"{printable(path)}: Cloud Storage kept failing: {last_line(error)}") from error
    except exceptions.NotFound as error:
        raise no_such_file(path) from error
    except (exceptions.Forbidden, exceptions.Unauthorized, GoogleAuthError) as error:
        error_type = AccessDenied if isinstance(error, exceptions.Forbidden) else InputError
        raise error_type(f"{printable(path)}: {last_line(error).rstrip('.')}. Check the Google credentials.") from error


def _to_entry(blob: Any) -> Entry:
    """Describe a blob by its own time. Beam's time goes through the local time zone, and is an hour off in summer."""
    return Entry(f"gs://{blob.bucket.name}/{blob.name}", blob.size, round(blob.updated.timestamp() * 1e6) * 1000)


class CloudStorage(ObjectStore):
    def __init__(self, file_system: Any) -> None:
        """Use the client of Beam's file system or, given None, the application's default credentials."""
        self._file_system = file_system
        with _translating_errors("gs://"):
            self._client = cloud_storage_client(file_system) if file_system else Client(project=None)

    def _blob(self, path: str) -> Any:
        bucket, name = bucket_and_name(path)
        return self._client.bucket(bucket).blob(name)

    def _fetch_metadata(self, path: str) -> Any:
        """Return the blob with its metadata, or None if there is none."""
        bucket, name = bucket_and_name(path)
        with _translating_errors(path):
            return self._client.bucket(bucket).get_blob(name, retry=_RETRY) if name else None

    def status(self, path: str) -> Entry | None:
        blob = self._fetch_metadata(path)
        return blob and _to_entry(blob)

    def entries(self, prefix: str) -> Iterator[Entry]:
        bucket, name_prefix = bucket_and_name(prefix)
        with _translating_errors(prefix):
            yield from map(_to_entry, self._client.list_blobs(bucket, prefix=name_prefix, retry=_RETRY))

    def generation(self, path: str) -> str:
        blob = self._fetch_metadata(path)
        if not blob:
            raise no_such_file(path)
        return str(blob.generation)

    def version(self, path: str) -> str:
        return self.generation(path)

    def _download(self, path: str, **request: Any) -> bytes:
        """Download an object's raw bytes, which are the ones that its size counts.

        The library resumes an interrupted download at the same generation.
        """
        with _translating_errors(path):
            return self._blob(path).download_as_bytes(raw_download=True, retry=_RETRY, **request)

    def read(self, path: str) -> bytes:
        return self._download(path)

    def read_range(self, path: str, start: int, end: int) -> bytes:
        return self._download(path, start=start, end=end - 1, checksum=None)

    def upload(self, file: BinaryIO, path: str) -> None:
        with _translating_errors(path):
            self._blob(path).upload_from_file(file, content_type="application/octet-stream", retry=_RETRY)

    def metadata(self, path: str) -> dict[str, str]:
        blob = self._fetch_metadata(path)
        return (blob and blob.metadata) or {}

    def replace(self, path: str, generation: str, data: bytes, metadata: dict[str, str]) -> bool:
        blob = self._blob(path)
        blob.metadata = metadata
        with _translating_errors(path):
            try:
                blob.upload_from_string(
                    data, "application/octet-stream", if_generation_match=int(generation), retry=_RETRY
                )
            except exceptions.PreconditionFailed:
                return False
        return True

    def copy_within(self, source: str, destination: str) -> bool:
        """Copy by a rewrite, which continues over as many calls as it needs. Beam's single call can time out."""
        source_blob = self._blob(source)
        destination_blob = self._blob(destination)
        with _translating_errors(source):
            token = destination_blob.rewrite(source_blob, retry=_RETRY)[0]
            while token:
                token = destination_blob.rewrite(source_blob, token=token, retry=_RETRY)[0]
        return True

    def delete(self, paths: Sequence[str]) -> None:
        if not paths:
            return
        undeleted = delete_in_cloud_storage(self._file_system, list(paths))
        if undeleted:
            raise RunError(f"{printable(undeleted[0])} could not be deleted.")
