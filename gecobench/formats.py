"""The binary formats that users give in place of text, known by their first bytes."""

import pickletools
import re
from collections.abc import Collection

from gecobench.errors import InputError

PARQUET = "a Parquet file"
ZIP = "a workbook or zip archive"

_PICKLE = "a pickle"
_NEVER_LOADED = "gecobench never loads one, as that can run code: save it as JSON Lines or CSV"
_EXPORT = "save its content as CSV, JSON Lines or plain text"
_UNPACK = "unpack it first"
# A zip archive has the name of its first member at byte 30.
_FORMATS = (
    (rb"\x80[\x02-\x05]", _PICKLE, _NEVER_LOADED),
    (rb"PK\x03\x04.{26}[^\0]*/data\.pkl", "a pickle from torch.save", _NEVER_LOADED),
    (rb"PK\x03\x04.{26}[ -~]*\.(pkl|pickle)", "a pickle in a zip archive", _NEVER_LOADED),
    (rb"\x93NUMPY.{4,6}\{'descr': '\|O", "a pickle in NumPy's .npy format", _NEVER_LOADED),
    (rb"\x93NUMPY", "a binary NumPy array (.npy)", _EXPORT),
    (rb"PK\x03\x04.{26}[ -~]*\.npy", "a binary archive of NumPy arrays (.npz)", _EXPORT),
    (rb"PK\x03\x04.{26}mimetypeapplication/vnd\.oasis", "an OpenDocument file", _EXPORT),
    (rb"PK\x03\x04.{26}mimetypeapplication/epub", "an EPUB book", _EXPORT),
    (rb"PK\x03\x04.*word/(_rels/)?document\.xml", "a Word document", _EXPORT),
    (rb"PK\x03\x04", ZIP, "name a workbook .xlsx or save it as CSV, and unpack an archive"),
    (rb"\xd0\xcf\x11\xe0", "an Office document, old or encrypted", "save it as CSV or .xlsx"),
    (rb"\x1f\x8b", "compressed with gzip", "unpack it, or end its name in .gz"),
    (rb"x[\x01\x9c]|x[\^\xda].{0,80}[\0-\x08]", "binary, such as a pickle from joblib", _EXPORT),
    (rb"BZh[1-9]1AY&SY", "binary, compressed with bzip2", _UNPACK),
    (rb"\xfd7zXZ", "binary, compressed with xz", _UNPACK),
    (rb"\x28\xb5\x2f\xfd", "binary, compressed with Zstandard", _UNPACK),
    (rb"\x04\x22\x4d\x18", "binary, compressed with LZ4", _UNPACK),
    (rb"7z\xbc\xaf|Rar!\x1a", "a binary 7z or RAR archive", _UNPACK),
    (rb".{257}ustar(\0|  \0)", "a binary tar archive", _UNPACK),
    (rb"PAR1\x15", PARQUET, _EXPORT),
    (rb"ARROW1\0|\xff\xff\xff\xff", "a binary Arrow or Feather file", _EXPORT),
    (rb"\x89HDF|MATLAB \d\.\d MAT-file", "a binary HDF5 or MATLAB file", _EXPORT),
    (rb".{4}\0{4}\{\"", "a binary safetensors file", _EXPORT),
    (rb"SQLite format 3\0", "a binary SQLite database", _EXPORT),
    (rb"(RDX\d\n)?X\n\0\0\0", "a binary R data file", _EXPORT),
    (rb"\$FL[23]@|<stata_dta>|[q-s][\x01\x02]\x01\0", "a binary SPSS or Stata file", _EXPORT),
    (rb"%PDF-\d", "a PDF document", _EXPORT),
    (rb"\{\\rtf", "a Rich Text document", _EXPORT),
    (rb"\x89PNG|\xff\xd8\xff|GIF8[79]a", "a binary image", "give a text file"),
    (rb"version https://git-lfs", "a Git LFS pointer", "run `git lfs pull`"),
)


def refuse_binary(head: bytes, source: object, accept: Collection[str] = ()) -> None:
    """Name the format of a file that starts with `head`, unless it is text or one to `accept`."""
    if _is_early_pickle(head):
        raise InputError(f"{source}: the file is {_PICKLE}; {_NEVER_LOADED}")
    for start, kind, remedy in _FORMATS:
        if re.match(start, head, re.DOTALL):
            if kind in accept:
                return
            raise InputError(f"{source}: the file is {kind}; {remedy}")


def _is_early_pickle(head: bytes) -> bool:
    """Protocols 0 and 1 have no mark, so their opcodes are read, and never run."""
    if not re.match(rb"[(\]}]|c[\w.]+\n[\w.]+\n", head):
        return False
    try:
        return any(
            (opcode.name in ("PUT", "BINPUT") and number in (0, 1))
            or (opcode.name == "STOP" and at == len(head) - 1)
            for opcode, number, at in pickletools.genops(head)
        )
    except ValueError:
        return False
