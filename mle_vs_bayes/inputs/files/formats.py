"""Telling a file's format by its first bytes, since its name may be wrong or absent."""

import gzip
import io
import re
import struct
import zlib

import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from mle_vs_bayes.errors import InputError
from mle_vs_bayes.inputs.limits import check_shape, read_limited

WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")

_STATA = rb"<stata_dta>|[\x66-\x73][\x01\x02]\x01\x00"
_NOT_READ = {
    "an SPSS file": rb"\$FL[23]",
    "a SAS file": rb"\x00{12}\xc2\xea\x81\x60|HEADER RECORD\*{7}",
    "an R data file": rb"RD[XA][23]\n|X\n\x00\x00\x00",
    "a MATLAB file": rb"MATLAB \d\.\d MAT-file",
    "a NumPy array file": rb"\x93NUMPY",
    "a Python pickle": rb"\x80[\x02-\x05]",
    "a Feather file": rb"ARROW1\x00",
    "an HDF5 or NetCDF file": rb"\x89HDF|CDF[\x01\x02]",
    "an SQLite database": rb"SQLite format 3",
    "a PDF document": rb"%PDF-",
    "a picture": rb"\x89PNG|\xff\xd8\xff",
    "JSON": rb'(?:\xef\xbb\xbf)?\s*(?:\{\s*"|\[\s*[\[{"]|\[[-\d.,\s]*\]\s*$)',
    "HTML or XML": rb"(?i)(?:\xef\xbb\xbf)?\s*<(?:\?xml|!doctype|html|table)",
    "compressed with bzip2, xz, zstd or 7-Zip": rb"BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf",
    "a tar archive": rb"(?s).{257}ustar(?:\x00|  \x00)",
}


def unpacked(raw: bytes) -> bytes:
    """Return a file's content without any gzip around it, refusing a format that is not read."""
    if raw.startswith(b"\x1f\x8b"):
        try:
            raw = read_limited(gzip.GzipFile(fileobj=io.BytesIO(raw)))
        except (OSError, EOFError, zlib.error) as error:
            raise InputError(f"Cannot unpack it as gzip: {error}") from None
    for name, start in _NOT_READ.items():
        if re.match(start, raw):
            raise InputError(f"This is {name}, which is not read. Save the table as CSV or xlsx.")
    return raw


def typed_table(raw: bytes) -> pd.DataFrame | None:
    """Return the table in a Parquet or Stata file, and None for any other."""
    name = "Parquet" if raw[:4] == raw[-4:] == b"PAR1" else "Stata"
    try:
        if name == "Parquet":
            file = pyarrow.parquet.ParquetFile(pa.BufferReader(raw))
            check_shape(rows=file.metadata.num_rows, columns=file.metadata.num_columns)
            frame = file.read().to_pandas()
            return frame.reset_index(drop=frame.index.names == [None], allow_duplicates=True)
        return _stata(raw) if re.match(_STATA, raw) else None
    except (pa.ArrowException, OSError, ValueError, struct.error) as error:
        raise InputError(f"Cannot read it as {name}: {error}") from None


def _stata(raw: bytes) -> pd.DataFrame:
    frame = pd.read_stata(io.BytesIO(raw))
    for name, column in frame.select_dtypes("category").items():
        # Where only some values have labels, the column is a measurement with special codes.
        if column.cat.categories.inferred_type != "string":
            frame[name] = pd.read_stata(io.BytesIO(raw), convert_categoricals=False)[name]
    return frame
