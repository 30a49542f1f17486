"""S3 through boto3. Beam's file system makes a client for each call, and cannot write an empty object."""

import io
import os
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, BinaryIO

from beam_nb.beam_internals import s3_settings
from beam_nb.errors import InputError, last_line, printable

_CONNECTIONS = 32


@lru_cache(maxsize=4)
def _client(**settings: Any) -> Any:
    import boto3
    from botocore.config import Config

    return boto3.session.Session().client("s3", config=Config(max_pool_connections=_CONNECTIONS), **settings)


def _where(path: str) -> dict[str, str]:
    bucket, _, name = path.removeprefix("s3://").partition("/")
    return {"Bucket": bucket, "Key": name}


def _status(error: Any) -> int:
    return error.response["ResponseMetadata"]["HTTPStatusCode"]


@contextmanager
def _reported(path: str) -> Iterator[None]:
    from botocore.exceptions import BotoCoreError, ClientError

    try:
        yield
    except (BotoCoreError, ClientError) as error:
        code = error.response["Error"].get("Code") if isinstance(error, ClientError) else None
        if code in ("NoSuchKey", "NoSuchBucket"):
            raise InputError(f"{printable(path)}: No such {'file' if code == 'NoSuchKey' else 'bucket'}.") from error
        raise InputError(
            f"{printable(path)}: {last_line(error).rstrip('.')}. Check the S3 keys and endpoint."
        ) from error


class _Object(io.RawIOBase):
    """Fetches just the bytes that are read."""

    def __init__(self, client: Any, path: str, size: int) -> None:
        self._client, self._path, self._size, self._offset = client, path, size, 0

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
        with _reported(self._path):
            data = self._client.get_object(**_where(self._path), Range=f"bytes={self._offset}-{end - 1}")["Body"].read()
        self._offset += len(data)
        return data

    def readinto(self, buffer: Any) -> int:
        data = self._fetch(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def readall(self) -> bytes:
        return self._fetch(self._size)


class S3:
    """Times are in whole seconds, since some servers list them more finely than they give them for one object."""

    def __init__(self, file_system: Any) -> None:
        self._settings = s3_settings(file_system)
        self._client = _client(**self._settings)

    def _head(self, path: str) -> dict[str, Any]:
        """Return an object's metadata, which is empty if there is no such object."""
        with _reported(path):
            try:
                return self._client.head_object(**_where(path)) if _where(path)["Key"] else {}
            except self._client.exceptions.ClientError as error:
                if _status(error) == 404:
                    return {}
                raise

    def status(self, path: str) -> tuple[int, float] | None:
        """Return an object's size and when it was written, or None if there is no such object."""
        head = self._head(path)
        return (head["ContentLength"], head["LastModified"].timestamp() // 1) if head else None

    def objects(self, prefix: str) -> Iterator[tuple[str, int, float]]:
        bucket, start = _where(prefix).values()
        with _reported(prefix):
            for page in self._client.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=start):
                for own in page.get("Contents", ()):
                    yield f"s3://{bucket}/{own['Key']}", own["Size"], own["LastModified"].timestamp() // 1

    def open(self, path: str) -> io.RawIOBase:
        if not (status := self.status(path)):
            raise InputError(f"{printable(path)}: No such file.")
        return _Object(self._client, path, status[0])

    def read(self, path: str) -> bytes:
        """Read one version of an object, however often it is replaced meanwhile."""
        with _reported(path):
            return self._client.get_object(**_where(path))["Body"].read()

    def version(self, path: str) -> str:
        return self._head(path).get("ETag", "")

    def upload(self, file: BinaryIO, path: str) -> None:
        with _reported(path):
            self._client.upload_fileobj(file, *_where(path).values())

    def _put_if(self, path: str, version: str, data: bytes) -> bool:
        with _reported(path):
            try:
                self._client.put_object(**_where(path), Body=data, IfMatch=version)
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
        with _reported(f"{source} to {destination}"):
            self._client.copy(_where(source), *_where(destination).values())

    def delete(self, paths: Sequence[str]) -> None:
        """Delete objects of one bucket, a thousand a call."""
        for start in range(0, len(paths), 1000):
            objects = [{"Key": _where(path)["Key"]} for path in paths[start : start + 1000]]
            with _reported(paths[start]):
                reply = self._client.delete_objects(Bucket=_where(paths[0])["Bucket"], Delete={"Objects": objects})
            if reply.get("Errors"):
                raise OSError(f"{printable(reply['Errors'][0]['Key'])} could not be deleted.")

    def delta_options(self) -> dict[str, str]:
        """Tell the deltalake library, which has a client of its own, what Beam's flags and boto3 have settled."""
        options = {name: value for name, value in self._settings.items() if name.startswith("aws_") and value}
        if self._settings["region_name"]:
            options["aws_region"] = self._settings["region_name"]
        if not (endpoint := self._client.meta.endpoint_url).endswith(".amazonaws.com"):
            options |= {"aws_endpoint_url": endpoint, "aws_allow_http": str(endpoint.startswith("http:")).lower()}
        return options
