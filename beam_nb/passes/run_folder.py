"""The run folder: a private, temporary folder in which a command's workers leave their samples and results.

Its files hold training rows, so none may outlive the command. But a cancelled job's tasks can run on for a while, and
write after the launcher has removed the folder. So the folder has a marker file, which the launcher removes first. A
worker looks for the marker when it writes, and removes the folder itself if the marker is gone.
"""

import os
import stat
import time
import uuid
from collections.abc import Sequence
from dataclasses import dataclass

from beam_nb.errors import RunError, printable
from beam_nb.learn.sample.sample import Sample
from beam_nb.passes.protocol import Handover
from beam_nb.read import storage

_MARKER_NAME = "in-use"
# An object store may complete an upload after its worker was killed. A busy SeaweedFS took 5 seconds to do so.
_LAST_UPLOAD_SECONDS = 10


@dataclass(frozen=True)
class RunFolder:
    """A run folder, by the path at which the launcher and the workers all reach it."""

    path: str

    @classmethod
    def holding(cls, path: str) -> "RunFolder":
        """Return the run folder of a path that `path_of` gave. Any other folder would pass for an abandoned one."""
        return cls(path.rpartition("/")[0])

    def path_of(self, name: str) -> str:
        return storage.join(self.path, name)

    def create(self) -> None:
        """Make the folder and its marker.

        On a disk, only its owner may enter. If the parent is a setgid folder, its group may too, as the umask allows.
        """
        if not storage.is_remote(self.path):
            parent = os.path.dirname(self.path)
            os.makedirs(parent, exist_ok=True)
            is_shared = os.stat(parent).st_mode & stat.S_ISGID
            os.makedirs(self.path, 0o770 if is_shared else 0o700, exist_ok=True)
        with storage.replacing(self.path_of(_MARKER_NAME), durable=False):
            pass

    def remove(self, tasks_may_still_run: bool) -> None:
        """Remove the marker and then the folder. After an unfinished job, an object store is cleared twice."""
        storage.store_of(self.path).delete([self.path_of(_MARKER_NAME)])
        storage.remove_folder(self.path)
        if tasks_may_still_run and storage.is_remote(self.path):
            time.sleep(_LAST_UPLOAD_SECONDS)
            storage.remove_folder(self.path)

    def is_in_use(self) -> bool:
        return storage.is_file(self.path_of(_MARKER_NAME))

    def remove_if_abandoned(self) -> None:
        """Remove the folder if the launcher has removed its marker. A worker calls this after writing."""
        if not self.is_in_use():
            storage.remove_folder(self.path)


@dataclass(frozen=True)
class SampleFile:
    """A sample in the run folder. It is merged like any other sum, but only its path passes through the runner.

    Each file has a new name and is never changed, so a task that runs twice only leaves a file that nobody reads.
    """

    folder: RunFolder
    name: str

    @classmethod
    def write(cls, sample: Sample, folder: RunFolder) -> "SampleFile":
        """Write a sample to a new file. If the folder's marker is gone, write nothing, so that `read` fails."""
        name = f"sample-{uuid.uuid4().hex}"
        if folder.is_in_use():
            try:
                with storage.owner_only():
                    _SampleHandover(sample).save(folder.path_of(name), durable=False)
            finally:
                folder.remove_if_abandoned()
        return cls(folder, name)

    def read(self) -> Sample:
        if not self.folder.is_in_use():
            path = printable(self.folder.path)
            raise RunError(f"A worker does not find {path}. Can the workers and this machine both reach it?")
        return Handover.load(self.folder.path_of(self.name)).sample

    @classmethod
    def total(cls, parts: Sequence["SampleFile"]) -> "SampleFile":
        """Merge the files into a new one. They are read one at a time, which bounds the memory."""
        merged = parts[0].read()
        for part in parts[1:]:
            merged = Sample.total([merged, part.read()])
        return cls.write(merged, parts[0].folder)


@dataclass(frozen=True)
class _SampleHandover(Handover):
    """The content of a sample's file."""

    sample: Sample
