"""Downloading a published file whose checksum is known."""

from pathlib import Path

from gecobench.errors import InputError


def download(url: str, sha256: str, path: Path, remedy: str) -> None:
    """Make sure that `path` holds the file with that hash.

    Two runs at once need no lock: each renames a whole, checked file into place.
    """
    import pooch
    import requests

    def transfer(url: str, scratch: str, files: pooch.Pooch) -> None:
        # Made anew, the file follows the umask, so that colleagues can share the cache.
        Path(scratch).unlink()
        pooch.HTTPDownloader()(url, scratch, files)

    pooch.get_logger().setLevel("WARNING")
    files = pooch.Pooch(path.parent, "", {path.name: sha256}, {path.name: url}, retry_if_failed=2)
    try:
        files.fetch(path.name, downloader=transfer)
        return
    except requests.RequestException as error:
        broken = f"the connection failed or broke off ({type(error).__name__})"
        cause = broken if error.response is None else error.response.reason
    except ValueError:
        cause = "what arrived does not have the published SHA-256"
    except OSError as error:
        cause = error.strerror or "no permission"
        raise InputError(
            f"{path}: cannot cache the download ({cause}); choose another --cache"
        ) from None
    raise InputError(f"cannot download {url}: {cause}. {remedy}")
