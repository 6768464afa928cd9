"""Say what is wrong with a line that the parser refused."""

import math
import re

NUMBER = rb"[-+]?(?:\d++\.?\d*+|\.\d++)(?:[eE][-+]?\d++)?"
TABLE_REMEDY = (
    "the command reads a table with --target, or with a model that was fitted on one; in Python, "
    "pass fit a data frame"
)
# What a file is, if it begins with these bytes.
SIGNATURES = {
    b"\x1f\x8b": "compressed with gzip; decompress it, or pass a path that ends in .gz",
    b"BZh": "compressed with bzip2; decompress it, or pass a path that ends in .bz2",
    b"\xfd7zXZ": "compressed with xz; decompress it, or pass a path that ends in .xz",
    b"PK\x03\x04": "a zip archive or a spreadsheet; unpack or convert it",
    b"PAR1": f"Parquet; named .parquet, {TABLE_REMEDY}",
    b"\x89FASTLR": "a fastlr model, not data",
    b"\xff\xfe": "UTF-16 text; save it as UTF-8",
    b"\xfe\xff": "UTF-16 text; save it as UTF-8",
}
# What a file is, if a line matches this pattern. The first match counts.
FORMATS = {
    rb".*[\x00-\x08]": "binary, or UTF-16 text; LIBSVM files are plain text",
    rb"[^|:]*\|": "in Vowpal Wabbit's format; remove its `|` namespaces and number its features",
    rb"\S+\s+\d+:\d+:\S": "in libffm's format, field:index:value; remove the fields",
    rb"\d+(, *\d+)+\s+\S+:": "multi-label, or has a decimal comma in its label; for several "
    "labels a row, pass multilabel=True (--multilabel to the command)",
    rb"[^:]*[,;][^:]*$|[^\s:]*[,;][^\s:]*[,;]": f"CSV; {TABLE_REMEDY}",
    rb"[^:]*\t[^:]*$": f"a dense table of tab-separated values (TSV); {TABLE_REMEDY}",
    rb"[-+]?\d+(\s+\d+){2,}\s*$": "a list of indices without values, or a dense table; write "
    "each feature as index:value",
    rb"[^\s:]+(\s+[^\s:]+){2,}\s*$": "a dense table, or text with no `#` before it; write each "
    "feature as index:value",
}
# Enough of a line to tell its format, and of a token to know it again.
JUDGED_BYTES = 2000
SHOWN_BYTES = 60


def diagnose(line: bytes, offset: int, base: int, width: int, limit: str, label: str) -> str:
    """The fault at `offset` in a line.

    `limit` says why indices must be below `width + base`. `label` is "plain", "weighted" or
    "several".
    """
    content = line.partition(b"#")[0]
    if not (rest := content[offset:].split(maxsplit=1)):
        return _repeat([it for it in content.split()[label != "several" :] if b":" in it])
    token, head = rest[0], content[:JUDGED_BYTES].removeprefix(b"\xef\xbb\xbf").strip()
    is_label = offset == content.find(head[:1])
    problem = _label_fault(token, label) if is_label else _pair_fault(token, base, width, limit)
    kinds = [kind for signature, kind in SIGNATURES.items() if line.startswith(signature)]
    kinds += [kind for pattern, kind in FORMATS.items() if re.match(pattern, head)]
    if label == "several":
        kinds = [kind for kind in kinds if not kind.startswith("multi-label")]
    return f"{_shown(token)} {problem}" + (f". The file seems to be {kinds[0]}" if kinds else "")


def _shown(token: bytes) -> str:
    return repr(token[:SHOWN_BYTES].decode(errors="replace") + "..." * (len(token) > SHOWN_BYTES))


def _repeat(tokens: list[bytes]) -> str:
    seen = set()
    for token in tokens:
        index = token.partition(b":")[0].lstrip(b"+0")
        if index in seen:
            break
        seen.add(index)
    return f"{_shown(token)} has a repeated index; a row may name each feature once"


def _number_fault(text: bytes) -> str:
    if re.fullmatch(rb"[-+]?(nan|inf|infinity)", text.lower()):
        return "is NaN or infinity; remove or impute it"
    if re.fullmatch(NUMBER, text) and math.isinf(float(text)):
        return "is too large for a 64-bit float"
    if text.count(b",") == 1 and re.fullmatch(NUMBER, text.replace(b",", b".").rstrip(b".")):
        return "has a comma; write decimals with a point, and no other separators"
    return "is not a number"


def _label_fault(token: bytes, label: str) -> str:
    if label == "several":
        return "is not a list of labels such as 0,3,7: whole numbers of up to eight digits"
    if label == "weighted":
        return "is not label:weight, with two finite numbers and a weight that is not negative"
    if re.fullmatch(NUMBER + b":" + NUMBER, token):
        return (
            "is a feature, but a row must begin with its label (any number, if it is unknown). "
            "If it is label:weight, pass weighted=True (--weighted to the command)"
        )
    return f"is the label, and {_number_fault(token)}"


def _pair_fault(token: bytes, base: int, width: int, limit: str) -> str:
    text, colon, value = token.partition(b":")
    if not colon or not re.fullmatch(rb"[-+]?\d+", text):
        return "is not index:value, with a whole number as the index"
    if text.startswith(b"-"):
        return "has a negative index"
    if float(text) < base:
        return "has the index 0, but zero_based=False counts from 1"
    if float(text) >= width + base:
        return f"has an index above {width + base - 1}, {limit}"
    return f"has a value that {_number_fault(value)}"
