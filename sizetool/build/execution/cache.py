"""The cache directory: blobs keyed by the hash of their inputs, and each run's scratch directory."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import zstandard

from sizetool.build.execution.scratch import acquire_scratch_directory
from sizetool.build.options import DEFAULT_CACHE_SIZE


def get_default_cache_directory() -> Path:
    home = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(os.environ.get("SIZETOOL_CACHE") or Path(home, "sizetool"))


def compute_digest(*parts: object) -> str:
    """Hash `parts`: bytes, or values whose `repr` is complete and the same in every process."""
    hasher = hashlib.sha256()
    for part in parts:
        data = part if isinstance(part, bytes) else ascii(part).encode()
        hasher.update(b"%d:" % len(data))
        hasher.update(data)
    return hasher.hexdigest()[:40]


@cache
def compute_program_version() -> str:
    """Hash sizetool's source. Keys of computed results include it, so that an upgrade invalidates them."""
    files = (path for path in Path(__file__).parents[2].rglob("*") if path.suffix in (".py", ".toml"))
    return compute_digest(*(path.read_bytes() for path in sorted(files)))


class BlobCache:
    """Safe for concurrent runs: blobs are written atomically, and a missing or corrupt blob is a miss."""

    def __init__(self, directory: Path, max_size: int = DEFAULT_CACHE_SIZE) -> None:
        self._blob_directory = directory.resolve() / "blobs"
        self._runs_directory = directory.resolve() / "runs"
        # Outside the blob directory, where another run could evict a partly written file.
        self._staging_directory = self._runs_directory
        self._max_size = max_size
        self._written_bytes = 0
        for subdirectory in (self._blob_directory, self._runs_directory):
            subdirectory.mkdir(parents=True, exist_ok=True, mode=0o700)

    def read_blob(self, key: str) -> bytes | None:
        try:
            data = zstandard.decompress((self._blob_directory / key).read_bytes())
            os.utime(self._blob_directory / key)
        except FileNotFoundError, zstandard.ZstdError:
            return None
        return data

    def write_blob(self, key: str, data: bytes) -> None:
        compressed = zstandard.ZstdCompressor(level=1, write_checksum=True).compress(data)
        staged_path = self._staging_directory / f"{key}.{os.urandom(6).hex()}"
        staged_path.write_bytes(compressed)  # no fsync: the checksum detects corruption after a power failure
        staged_path.replace(self._blob_directory / key)
        self._written_bytes += len(compressed)
        if self._written_bytes > self._max_size // 10:
            self.evict_blobs()

    def evict_blobs(self) -> None:
        """Delete the least recently used blobs until the total size is at most `max_size`."""
        self._written_bytes = 0
        blobs = []
        for entry in os.scandir(self._blob_directory):
            with suppress(FileNotFoundError):
                blobs.append((entry.stat().st_mtime_ns, entry.stat().st_size, entry.path))
        total_size = 0
        for _, size, path in sorted(blobs, reverse=True):
            total_size += size
            if total_size > self._max_size:
                Path(path).unlink(missing_ok=True)

    @contextmanager
    def open_scratch_directory(self) -> Iterator[Path]:
        """Yield a scratch directory for one run. Those left by killed runs are removed."""
        try:
            with acquire_scratch_directory(self._runs_directory) as self._staging_directory:
                yield self._staging_directory
        finally:
            self._staging_directory = self._runs_directory
            if self._written_bytes:
                self.evict_blobs()
