"""The style and the script of a page that extends frame.html."""

from hashlib import sha256

from gecobench.pages import asset, base64


def frame(*scripts: str) -> dict[str, str]:
    """Return the values of frame.html. Every page has an address, and figures that enlarge."""
    script = "\n".join(asset(__package__, name) for name in ("address.js", "figures.js", *scripts))
    return {
        "style": asset(__package__, "page.css"),
        "script": script,
        "script_hash": base64(sha256(script.encode()).digest()),
    }
