"""What Beam's file systems for Cloud Storage and S3 cannot do, or do too slowly, through each store's own client."""

import io
import os
import uuid
from functools import lru_cache
from typing import Any, BinaryIO

from beam_nb.beam_internals import cloud_storage_client, delete_in_cloud_storage, s3_settings
from beam_nb.errors import InputError, last_line, printable

_S3_CONNECTIONS = 32


def _bucket_and_name(path: str) -> tuple[str, str]:
    bucket, _, name = path.partition("://")[2].partition("/")
    return bucket, name


class CloudStorage:
    def __init__(self, file_system: Any) -> None:
        self._file_system = file_system
        self._client = cloud_storage_client(file_system)

    def _blob(self, path: str) -> Any:
        bucket, name = _bucket_and_name(path)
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


@lru_cache(maxsize=4)
def _s3_client(**settings: Any) -> Any:
    """Make a client once. Beam makes one for each call, which takes longer than the call."""
    import boto3
    from botocore.config import Config

    return boto3.session.Session().client("s3", config=Config(max_pool_connections=_S3_CONNECTIONS), **settings)


def _status(error: Any) -> int:
    return error.response["ResponseMetadata"]["HTTPStatusCode"]


class _S3Object(io.RawIOBase):
    """Fetches just the bytes that are read. Beam asks for all the rest of the object after each seek."""

    def __init__(self, client: Any, where: dict[str, str], size: int) -> None:
        self._client, self._where, self._size, self._offset = client, where, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._offset = offset + (0, self._offset, self._size)[whence]
        return self._offset

    def _fetch(self, count: int) -> bytes:
        if (end := min(self._offset + count, self._size)) <= self._offset:
            return b""
        data = self._client.get_object(**self._where, Range=f"bytes={self._offset}-{end - 1}")["Body"].read()
        self._offset += len(data)
        return data

    def readinto(self, buffer: Any) -> int:
        data = self._fetch(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def readall(self) -> bytes:
        return self._fetch(self._size)


class S3:
    def __init__(self, file_system: Any) -> None:
        self._client = _s3_client(**s3_settings(file_system))

    @staticmethod
    def _where(path: str) -> dict[str, str]:
        return dict(zip(("Bucket", "Key"), _bucket_and_name(path), strict=True))

    def _head(self, path: str) -> dict[str, Any]:
        """Return an object's metadata, which is empty if there is no such object."""
        from botocore.exceptions import BotoCoreError, ClientError

        try:
            return self._client.head_object(**self._where(path)) if _bucket_and_name(path)[1] else {}
        except (BotoCoreError, ClientError) as error:
            if isinstance(error, ClientError) and _status(error) == 404:
                return {}
            raise InputError(f"{printable(path)}: {last_line(error)}. Check the S3 keys and the endpoint.") from error

    def size(self, path: str) -> int | None:
        return self._head(path).get("ContentLength")

    def open(self, path: str) -> io.RawIOBase:
        if (size := self.size(path)) is None:
            raise InputError(f"{printable(path)}: No such file.")
        return _S3Object(self._client, self._where(path), size)

    def version(self, path: str) -> str:
        return self._head(path).get("ETag", "")

    def upload(self, file: BinaryIO, path: str) -> None:
        """Write an object, even an empty one, as Beam cannot."""
        self._client.upload_fileobj(file, *_bucket_and_name(path))

    def _put_if(self, path: str, version: str, data: bytes) -> bool:
        try:
            self._client.put_object(**self._where(path), Body=data, IfMatch=version)
        except self._client.exceptions.ClientError as error:
            if _status(error) in (404, 409, 412):
                return False
            raise
        return True

    def replace(self, path: str, version: str, data: bytes) -> bool:
        """Write an object if it still has this version, and tell whether it had."""
        if self._put_if(absent := f"{path}.{uuid.uuid4().hex}.tmp", version, b""):
            self.delete([absent])
            raise InputError(
                f"{printable(path)} is on a server that ignores conditional writes, so a change in place could lose "
                "another. Give --output."
            )
        return self._put_if(path, version, data)

    def copy(self, source: str, destination: str) -> None:
        self._client.copy(self._where(source), *_bucket_and_name(destination))

    def delete(self, paths: list[str]) -> None:
        """Delete objects of one bucket, a thousand a call."""
        for start in range(0, len(paths), 1000):
            objects = [{"Key": _bucket_and_name(path)[1]} for path in paths[start : start + 1000]]
            reply = self._client.delete_objects(Bucket=_bucket_and_name(paths[0])[0], Delete={"Objects": objects})
            if reply.get("Errors"):
                raise OSError(f"{printable(reply['Errors'][0]['Key'])} could not be deleted.")
