"""What Beam's file system for Cloud Storage cannot do, or does too slowly, through the store's own client."""

from typing import Any, BinaryIO

from beam_nb.beam_internals import cloud_storage_client, delete_in_cloud_storage
from beam_nb.errors import printable


class CloudStorage:
    def __init__(self, file_system: Any) -> None:
        self._file_system = file_system
        self._client = cloud_storage_client(file_system)

    def _blob(self, path: str) -> Any:
        bucket, _, name = path.removeprefix("gs://").partition("/")
        return self._client.bucket(bucket).blob(name)

    def version(self, path: str) -> str:
        (blob := self._blob(path)).reload()
        return str(blob.generation)

    def upload(self, file: BinaryIO, path: str) -> None:
        self._blob(path).upload_from_file(file, content_type="application/octet-stream")

    def replace(self, path: str, version: str, data: bytes) -> bool:
        """Write an object if it still has this version, and tell whether it had."""
        from google.api_core.exceptions import PreconditionFailed

        try:
            self._blob(path).upload_from_string(data, "application/octet-stream", if_generation_match=int(version))
        except PreconditionFailed:
            return False
        return True

    def copy(self, source: str, destination: str) -> None:
        """Copy by a rewrite, which goes on over as many calls as it needs. Beam's one call can time out."""
        old, new = self._blob(source), self._blob(destination)
        token = new.rewrite(old)[0]
        while token:
            token = new.rewrite(old, token=token)[0]

    def delete(self, paths: list[str]) -> None:
        if left := delete_in_cloud_storage(self._file_system, paths):
            raise OSError(f"{printable(left[0])} could not be deleted.")
