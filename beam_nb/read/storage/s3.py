"""S3 through boto3. Beam's file system makes a client for each call, and cannot write an empty object."""

import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from functools import lru_cache
from typing import Any, BinaryIO

import boto3
from botocore import exceptions
from botocore.config import Config
from s3transfer.exceptions import RetriesExceededError
from s3transfer.utils import S3_RETRYABLE_DOWNLOAD_ERRORS

from beam_nb.beam_internals import s3_settings
from beam_nb.errors import InputError, RunError, last_line, printable
from beam_nb.read.storage.objects import ObjectStore, bucket_and_name
from beam_nb.read.storage.store import AccessDenied, Entry, no_such_file

_CONNECTIONS = 32
_NETWORK_FAULTS = (exceptions.ConnectionError, exceptions.HTTPClientError, RetriesExceededError)
_PASSING_STATUSES = (408, 429)  # and all from 500 up


@lru_cache(maxsize=4)
def _client(**settings: Any) -> Any:
    return boto3.session.Session().client("s3", config=Config(max_pool_connections=_CONNECTIONS), **settings)


def _where(path: str) -> dict[str, str]:
    return dict(zip(("Bucket", "Key"), bucket_and_name(path), strict=True))


def _status(error: Any) -> int:
    return error.response["ResponseMetadata"]["HTTPStatusCode"]


def _entry(path: str, size: int, modified: datetime) -> Entry:
    """Times are in whole seconds, since some servers list them more finely than they give them for one object."""
    return Entry(path, size, int(modified.timestamp()) * 10**9)


@contextmanager
def _reported(path: str) -> Iterator[None]:
    """Tell bad input from a fault that may pass, which a runner retries."""
    try:
        yield
    except (*_NETWORK_FAULTS, *S3_RETRYABLE_DOWNLOAD_ERRORS) as error:
        raise RunError(f"{printable(path)}: the connection to S3 kept failing: {last_line(error)}") from error
    except exceptions.BotoCoreError as error:  # such as no keys at all
        raise InputError(f"{printable(path)}: {last_line(error).rstrip('.')}. Check the S3 keys.") from error
    except exceptions.ClientError as error:
        code, status = error.response["Error"].get("Code"), _status(error)
        if status >= 500 or status in _PASSING_STATUSES or code == "RequestTimeout":
            raise RunError(f"{printable(path)}: the S3 server kept failing: {last_line(error)}") from error
        if code == "NoSuchKey":
            raise no_such_file(path) from error
        if code == "NoSuchBucket":
            raise InputError(f"{printable(path)}: No such bucket.") from error
        kind = AccessDenied if code == "AccessDenied" else InputError
        raise kind(f"{printable(path)}: {last_line(error).rstrip('.')}. Check the S3 keys and endpoint.") from error


def _retried(call: Callable[[], bytes], errors: tuple[type[Exception], ...]) -> bytes:
    """Call again after each of these errors, seven times in about six seconds."""
    for attempt in range(7):
        with suppress(*errors):
            return call()
        time.sleep(0.05 * 2**attempt)
    return call()


class S3(ObjectStore):
    def __init__(self, file_system: Any) -> None:
        """Without Beam's file system, boto3 finds its own settings."""
        self._settings = s3_settings(file_system) if file_system else {}
        self._client = _client(**self._settings)

    def _head(self, path: str) -> dict[str, Any]:
        """Return an object's metadata, which is empty if there is no such object."""
        with _reported(path):
            try:
                return self._client.head_object(**_where(path)) if _where(path)["Key"] else {}
            except exceptions.ClientError as error:
                if _status(error) == 404:
                    return {}
                raise

    def status(self, path: str) -> Entry | None:
        head = self._head(path)
        return _entry(path, head["ContentLength"], head["LastModified"]) if head else None

    def entries(self, prefix: str) -> Iterator[Entry]:
        bucket, start = bucket_and_name(prefix)
        with _reported(prefix):
            for page in self._client.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=start):
                for item in page.get("Contents", ()):
                    yield _entry(f"s3://{bucket}/{item['Key']}", item["Size"], item["LastModified"])

    def version(self, path: str) -> str:
        """Give the size and time, since S3's own version is a digest of the content."""
        entry = self.status(path)
        return repr(entry and (entry.size, entry.modified / 10**9))

    def _get(self, path: str, **request: str) -> bytes:
        """botocore retries a request up to its headers. The body is the caller's to fetch again."""

        def get() -> bytes:
            return self._client.get_object(**_where(path), **request)["Body"].read()

        with _reported(path):
            return _retried(get, (*S3_RETRYABLE_DOWNLOAD_ERRORS, exceptions.SSLError))

    def read(self, path: str) -> bytes:
        return self._get(path)

    def read_range(self, path: str, start: int, end: int) -> bytes:
        return self._get(path, Range=f"bytes={start}-{end - 1}")

    def upload(self, file: BinaryIO, path: str) -> None:
        with _reported(path):
            self._client.upload_fileobj(file, *bucket_and_name(path))

    def generation(self, path: str) -> str:
        return self._head(path).get("ETag", "")

    def _put_if(self, path: str, generation: str, data: bytes) -> bool:
        with _reported(path):
            try:
                self._client.put_object(**_where(path), Body=data, IfMatch=generation)
            except exceptions.ClientError as error:
                if _status(error) in (404, 409, 412):
                    return False
                raise
        return True

    def replace(self, path: str, generation: str, data: bytes) -> bool:
        if self._put_if(absent := f"{path}.{uuid.uuid4().hex}.tmp", generation, b""):
            self.delete([absent])
            raise InputError(
                f"{printable(path)} is on a server that ignores conditional writes, so a change in place could lose "
                "another. Give --output."
            )
        return self._put_if(path, generation, data)

    def copy_within(self, source: str, destination: str) -> bool:
        with _reported(f"{source} to {destination}"):
            self._client.copy(_where(source), *bucket_and_name(destination))
        return True

    def delete(self, paths: Sequence[str]) -> None:
        for start in range(0, len(paths), 1000):  # which is the most that one call takes
            objects = [{"Key": _where(path)["Key"]} for path in paths[start : start + 1000]]
            with _reported(paths[start]):
                reply = self._client.delete_objects(Bucket=_where(paths[0])["Bucket"], Delete={"Objects": objects})
            if reply.get("Errors"):
                raise RunError(f"{printable(reply['Errors'][0]['Key'])} could not be deleted.")

    def delta_options(self) -> dict[str, str]:
        options = {name: value for name, value in self._settings.items() if name.startswith("aws_") and value}
        if self._settings["region_name"]:
            options["aws_region"] = self._settings["region_name"]
        if not (endpoint := self._client.meta.endpoint_url).endswith(".amazonaws.com"):
            options |= {"aws_endpoint_url": endpoint, "aws_allow_http": str(endpoint.startswith("http:")).lower()}
        return options
