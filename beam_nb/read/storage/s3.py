"""The S3 store. It uses boto3, as Beam's file system makes a client for each call and cannot write empty objects."""

import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from functools import lru_cache
from typing import Any, BinaryIO

import boto3
from boto3.s3.transfer import TransferConfig
from botocore import exceptions
from botocore.config import Config
from s3transfer.exceptions import RetriesExceededError
from s3transfer.utils import S3_RETRYABLE_DOWNLOAD_ERRORS

from beam_nb.beam_internals import s3_settings
from beam_nb.errors import InputError, RunError, last_line, printable
from beam_nb.read.storage.objects import ObjectStore, bucket_and_name
from beam_nb.read.storage.store import AccessDenied, Entry, no_such_file

_MAX_CONNECTIONS = 32
_NETWORK_ERRORS = (exceptions.ConnectionError, exceptions.HTTPClientError, RetriesExceededError)
_TRANSIENT_STATUSES = (408, 429)  # Every status from 500 up is transient too.
_MAX_RETRIES = 7  # With doubling delays from 0.05 s, they take about six seconds.
_MAX_DELETIONS_PER_CALL = 1000  # This is S3's limit.
# A killed upload in parts leaves its parts in the bucket, unseen. So a file as large as a sample goes in one request.
_UPLOAD_SETTINGS = TransferConfig(multipart_threshold=512 << 20)


@lru_cache(maxsize=4)
def _cached_client(**settings: Any) -> Any:
    return boto3.session.Session().client("s3", config=Config(max_pool_connections=_MAX_CONNECTIONS), **settings)


def _object_arguments(path: str) -> dict[str, str]:
    bucket, key = bucket_and_name(path)
    return {"Bucket": bucket, "Key": key}


def _http_status(error: Any) -> int:
    return error.response["ResponseMetadata"]["HTTPStatusCode"]


def _to_entry(path: str, size: int, modified: datetime) -> Entry:
    """Describe an object with its time in whole seconds, as some servers give finer times in listings than in HEAD."""
    return Entry(path, size, int(modified.timestamp()) * 10**9)


@contextmanager
def _translating_errors(path: str) -> Iterator[None]:
    """Raise InputError for bad paths or credentials, and RunError for a transient fault, which a runner retries."""
    try:
        yield
    except (*_NETWORK_ERRORS, *S3_RETRYABLE_DOWNLOAD_ERRORS) as error:
        raise RunError(f"{printable(path)}: the connection to S3 kept failing: {last_line(error)}") from error
    except exceptions.BotoCoreError as error:  # For example, there are no keys at all.
        raise InputError(f"{printable(path)}: {last_line(error).rstrip('.')}. Check the S3 keys.") from error
    except exceptions.ClientError as error:
        code = error.response["Error"].get("Code")
        status = _http_status(error)
        if status >= 500 or status in _TRANSIENT_STATUSES or code == "RequestTimeout":
            raise RunError(f"{printable(path)}: the S3 server kept failing: {last_line(error)}") from error
        if code == "NoSuchKey":
            raise no_such_file(path) from error
        if code == "NoSuchBucket":
            raise InputError(f"{printable(path)}: No such bucket.") from error
        error_type = AccessDenied if code == "AccessDenied" else InputError
        raise error_type(
            f"{printable(path)}: {last_line(error).rstrip('.')}. Check the S3 keys and endpoint."
        ) from error


def _call_with_retries(call: Callable[[], bytes], errors: tuple[type[Exception], ...]) -> bytes:
    """Retry a call after each of these errors, with exponential backoff."""
    for attempt in range(_MAX_RETRIES):
        with suppress(*errors):
            return call()
        time.sleep(0.05 * 2**attempt)
    return call()


class S3(ObjectStore):
    def __init__(self, file_system: Any) -> None:
        """Use the settings of Beam's file system or, given None, let boto3 find its own."""
        self._settings = s3_settings(file_system) if file_system else {}
        self._client = _cached_client(**self._settings)

    def _head(self, path: str) -> dict[str, Any]:
        """Return an object's metadata, which is empty if there is no such object."""
        with _translating_errors(path):
            try:
                return self._client.head_object(**_object_arguments(path)) if _object_arguments(path)["Key"] else {}
            except exceptions.ClientError as error:
                if _http_status(error) == 404:
                    return {}
                raise

    def status(self, path: str) -> Entry | None:
        head = self._head(path)
        return _to_entry(path, head["ContentLength"], head["LastModified"]) if head else None

    def entries(self, prefix: str) -> Iterator[Entry]:
        bucket, key_prefix = bucket_and_name(prefix)
        with _translating_errors(prefix):
            for page in self._client.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=key_prefix):
                for item in page.get("Contents", ()):
                    yield _to_entry(f"s3://{bucket}/{item['Key']}", item["Size"], item["LastModified"])

    def version(self, path: str) -> str:
        """Return the size and time. S3's ETag is not used, because it is a digest of the content."""
        entry = self.status(path)
        return repr(entry and (entry.size, entry.modified / 10**9))

    def _get(self, path: str, **request: str) -> bytes:
        """Fetch an object's body, with retries. botocore itself retries only until the response's headers arrive."""

        def get() -> bytes:
            return self._client.get_object(**_object_arguments(path), **request)["Body"].read()

        with _translating_errors(path):
            return _call_with_retries(get, (*S3_RETRYABLE_DOWNLOAD_ERRORS, exceptions.SSLError))

    def read(self, path: str) -> bytes:
        return self._get(path)

    def read_range(self, path: str, start: int, end: int) -> bytes:
        return self._get(path, Range=f"bytes={start}-{end - 1}")

    def upload(self, file: BinaryIO, path: str) -> None:
        with _translating_errors(path):
            self._client.upload_fileobj(file, *bucket_and_name(path), Config=_UPLOAD_SETTINGS)

    def generation(self, path: str) -> str:
        return self._head(path).get("ETag", "")

    def metadata(self, path: str) -> dict[str, str]:
        return {key.lower(): value for key, value in self._head(path).get("Metadata", {}).items()}

    def _put_if_unchanged(self, path: str, generation: str, data: bytes, metadata: dict[str, str]) -> bool:
        with _translating_errors(path):
            try:
                self._client.put_object(**_object_arguments(path), Body=data, IfMatch=generation, Metadata=metadata)
            except exceptions.ClientError as error:
                if _http_status(error) in (404, 409, 412):
                    return False
                raise
        return True

    def replace(self, path: str, generation: str, data: bytes, metadata: dict[str, str]) -> bool:
        # A conditional write to an object that does not exist must fail, unless the server ignores conditions.
        probe_path = f"{path}.{uuid.uuid4().hex}.tmp"
        if self._put_if_unchanged(probe_path, generation, b"", {}):
            self.delete([probe_path])
            raise InputError(
                f"{printable(path)} is on a server that ignores conditional writes, so a change in place could lose "
                "another. Give --output."
            )
        return self._put_if_unchanged(path, generation, data, metadata)

    def copy_within(self, source: str, destination: str) -> bool:
        with _translating_errors(f"{source} to {destination}"):
            self._client.copy(_object_arguments(source), *bucket_and_name(destination))
        return True

    def delete(self, paths: Sequence[str]) -> None:
        for start in range(0, len(paths), _MAX_DELETIONS_PER_CALL):
            objects = [
                {"Key": _object_arguments(path)["Key"]} for path in paths[start : start + _MAX_DELETIONS_PER_CALL]
            ]
            with _translating_errors(paths[start]):
                reply = self._client.delete_objects(
                    Bucket=_object_arguments(paths[0])["Bucket"], Delete={"Objects": objects}
                )
            if reply.get("Errors"):
                raise RunError(f"{printable(reply['Errors'][0]['Key'])} could not be deleted.")

    def delta_options(self) -> dict[str, str]:
        options = {name: value for name, value in self._settings.items() if name.startswith("aws_") and value}
        if self._settings["region_name"]:
            options["aws_region"] = self._settings["region_name"]
        endpoint = self._client.meta.endpoint_url
        if not endpoint.endswith(".amazonaws.com"):
            options |= {"aws_endpoint_url": endpoint, "aws_allow_http": str(endpoint.startswith("http:")).lower()}
        return options
