"""Writes digests.json: what ml_dtypes and NumPy make of each conversion.

Run it in this folder, with both installed. Each entry is the SHA-256 of the
little-endian results for every input but the NaNs, in the order of their bits.
"""

import hashlib
import json

import ml_dtypes
import numpy as np

CODES = {"fp8e4m3": ml_dtypes.float8_e4m3fn, "fp8e5m2": ml_dtypes.float8_e5m2, "fp4e2m1": ml_dtypes.float4_e2m1fn}
NARROW = {"f16": np.float16, "bf16": ml_dtypes.bfloat16, **CODES}
TYPES = {"f32": np.float32, **NARROW}


def inputs(name):
    if name == "f32":
        # A prime stride, so that the low bits take every value.
        values = np.arange(0, 2**32, 4099, dtype=np.uint64).astype("<u4").view(np.float32)
    else:
        size = np.dtype(NARROW[name]).itemsize
        values = np.arange(2 ** ml_dtypes.finfo(NARROW[name]).bits).astype(f"<u{size}").view(NARROW[name]).astype(np.float32)
    return values[~np.isnan(values)]


def convert(values, name):
    if name in CODES:
        largest = float(ml_dtypes.finfo(CODES[name]).max)
        values = np.clip(values, -largest, largest)  # ml_dtypes may overflow, where weft saturates
    return values.astype(TYPES[name])


with np.errstate(over="ignore", invalid="ignore"):
    digests = {
        f"{a} to {b}": hashlib.sha256(convert(inputs(a), b).tobytes()).hexdigest()
        for a in TYPES
        for b in TYPES
        if a != b
    }
powers = np.arange(255, dtype="u1").view(ml_dtypes.float8_e8m0fnu).astype("<f4")
digests["e8m0 to f32"] = hashlib.sha256(powers.tobytes()).hexdigest()
with open("digests.json", "w") as out:
    json.dump({"ml_dtypes": ml_dtypes.__version__, "numpy": np.__version__, "digests": digests}, out, indent=1)
    out.write("\n")
