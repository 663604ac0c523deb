"""A manifest's files, downloaded into the user's cache and checked."""

import os
import re
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

from selfrag.corpus.manifest import ManifestFile, read_manifest
from selfrag.errors import DataError
from selfrag.files import cache_dir, file_sha256, fingerprint, replacing
from selfrag.progress import track

if TYPE_CHECKING:
    import httpx

__all__ = ["fetch_manifest", "read_manifest"]

RETRY_WAITS = (0.5, 2.0, 6.0)
_TRANSIENT_STATUSES = {408, 416, 429, 500, 502, 503, 504}


def fetch_manifest(path: Path) -> Path:
    """Return a folder in which each file of the manifest lies under its name, fetching what is missing or damaged."""
    files = read_manifest(path).files
    root = cache_dir() / "downloads"
    folder = root / fingerprint(sorted((file.local_name, file.sha256.lower()) for file in files))
    try:
        if missing := [file for file in files if not _is_intact(folder / file.local_name, file)]:
            _fetch_all(missing, root / "sha256", folder)
    except OSError as error:
        raise DataError(
            f"Cannot store the files of {path} in {root}: {error}. Free some space, or set SELFRAG_CACHE elsewhere."
        ) from error
    return folder


def _is_intact(path: Path, file: ManifestFile) -> bool:
    return path.is_file() and path.stat().st_size == file.bytes and file_sha256(path) == file.sha256.lower()


def _fetch_all(files: list[ManifestFile], store: Path, folder: Path) -> None:
    """Files are stored by content, so that correcting one line of a manifest does not download the others again."""
    import httpx
    from filelock import FileLock

    store.mkdir(parents=True, exist_ok=True)
    distinct = list({file.sha256.lower(): file for file in files}.values())
    with FileLock(store / ".lock"), httpx.Client(follow_redirects=True, timeout=30) as client:
        with ThreadPoolExecutor(4) as pool:
            fetched = pool.map(lambda file: _fetch(file, store / file.sha256.lower(), client), distinct)
            for _ in track(fetched, "downloading", len(distinct)):
                pass
        for file in files:
            with replacing(folder / file.local_name) as temporary:
                try:
                    temporary.hardlink_to(store / file.sha256.lower())
                except OSError:
                    shutil.copyfile(store / file.sha256.lower(), temporary)


def _fetch(file: ManifestFile, target: Path, client: "httpx.Client") -> None:
    if _is_intact(target, file):
        return
    part = target.with_suffix(".part")
    mirror = os.environ.get("SELFRAG_MIRROR", "")
    if mirror and not re.match("https?://", mirror):
        source = Path(mirror).expanduser() / file.mirror_path
        if not source.is_file():
            raise DataError(f"The mirror has no file {source}. Put it there, or unset SELFRAG_MIRROR to download it.")
        shutil.copyfile(source, part)
        origin = str(source)
    else:
        url = f"{mirror.rstrip('/')}/{quote(file.mirror_path, safe='/:')}" if mirror else file.address
        origin = re.sub(r"//[^/]*@", "//", url)  # a mirror's password stays out of messages
        if _download(client, url, origin, part, file.bytes) and not _is_intact(part, file):
            part.unlink()  # the part that was resumed may have been the damaged one
            _download(client, url, origin, part, file.bytes)
    if not _is_intact(part, file):
        size = part.stat().st_size
        amount = "too few" if size < file.bytes else "too many"
        actual = f"sha256 {file_sha256(part)}" if size == file.bytes else f"{amount} bytes"
        part.unlink()
        raise DataError(
            f"{origin} has {actual}, but the manifest expects {file.bytes} bytes with sha256 {file.sha256}. "
            "Try again or use another source; if the file was changed on purpose, update the manifest."
        )
    part.replace(target)


def _download(client: "httpx.Client", url: str, origin: str, part: Path, size: int) -> bool:
    """Complete ``part``, retrying transient errors. Return whether it was resumed."""
    import httpx

    resumed = False
    for wait in (*RETRY_WAITS, None):
        offset = part.stat().st_size if part.exists() else 0
        headers = {"Accept-Encoding": "identity", **({"Range": f"bytes={offset}-"} if 0 < offset < size else {})}
        try:
            with client.stream("GET", url, headers=headers) as reply:
                if reply.is_success:
                    resumed = reply.status_code == 206
                    with part.open("ab" if resumed else "wb") as sink:
                        for block in reply.iter_bytes():
                            sink.write(block)
                            if sink.tell() > size:
                                break
                    return resumed
                cause = f"HTTP {reply.status_code} {reply.reason_phrase}"
                if reply.status_code == 416:
                    part.unlink(missing_ok=True)
                if reply.status_code not in _TRANSIENT_STATUSES:
                    break
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            cause = str(error).rstrip(".") or type(error).__name__
        if wait is not None:
            time.sleep(wait)
    raise DataError(
        f"Cannot download {origin}: {cause}. Check the address and your connection, or set SELFRAG_MIRROR to a copy "
        "of the files. Then run the same command again: what was downloaded is kept."
    )
