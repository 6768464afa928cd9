"""The command's options, and the checks on them that need no data."""

import argparse
import math
import os
import stat
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NoReturn, TypeAlias

import fastlr
from fastlr.atomic import destination, is_stream

Options: TypeAlias = argparse.Namespace

DATA_HELP = "CSV, TSV, Parquet or LIBSVM, which may be .gz, .bz2 or .xz; - is standard input"
TABLE_OPTIONS = ("text", "category", "cross", "drop", "weight", "offset", "hash_bits", "columns")


class UsageError(ValueError):
    """The options make no sense, whatever the files hold."""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}; see `{self.prog} --help`")


def parse(arguments: Sequence[str] | None) -> Options:
    parser = _Parser(prog="fastlr", description=fastlr.__doc__)
    parser.add_argument("--version", action="version", version=f"fastlr {fastlr.__version__}")
    verbs = parser.add_subparsers(dest="verb", required=True, metavar="COMMAND")
    train, predict, evaluate, inspect = (
        verbs.add_parser(name, help=summary, description=summary)
        for name, summary in [
            ("train", "fit a model to tables or LIBSVM files, and save it"),
            ("predict", "print a prediction for each row of a file"),
            ("evaluate", "measure a model against a file's labels"),
            ("inspect", "describe a model file"),
        ]
    )
    _add_training(train.add_argument)
    _add_columns(train, predict, evaluate)
    for verb in (predict, evaluate, inspect):
        verb.add_argument("model", metavar="MODEL", help="a model file")
    for verb in (predict, evaluate):
        verb.add_argument("file", metavar="FILE", help=DATA_HELP)
        for flag, base, meaning in [
            ("one", 1, "1, and the model's from 0"),
            ("zero", -1, "0, and training's from 1"),
        ]:
            meaning = f"the file's LIBSVM indices count from {meaning}"
            settings: Any = {"dest": "base", "const": base, "default": 0, "help": meaning}
            verb.add_argument(f"--{flag}-based", action="store_const", **settings)
    predict.add_argument(
        "--proba", action="store_true", help="print each class's probability, in sorted order"
    )
    for verb in (train, evaluate, inspect):
        verb.add_argument("--json", action="store_true", help="print the results as JSON")
    for verb in (train, predict, evaluate):
        verb.add_argument(
            "--threads", type=_number(int, 1), metavar="N", help="default: all the cores"
        )
    options = parser.parse_args(arguments)
    if options.verb == "train":
        _check_training(options)
    else:
        _protect(1, [options.model, *([options.file] if "file" in options else [])])
    return options


def _add_training(add: Callable[..., object]) -> None:
    add("files", nargs="+", metavar="FILE", help=DATA_HELP)
    add("-o", "--output", required=True, metavar="MODEL", help="the model file to write")
    add("-C", type=_number(float, 1e-300, math.inf), help="inverse penalty, or inf (default: 1)")
    add("--l1-ratio", type=_number(float, 0, 1), metavar="R", help="share of L1 (default: 0)")
    add("--cv", type=_number(int, 2), metavar="FOLDS", help="choose C by cross-validation")
    add("--tol", type=_number(float, 0), help="relative gap to the optimum at which to stop")
    add(
        "--regression",
        action="store_true",
        help="fit least squares: ridge, or with --l1-ratio the lasso",
    )
    add("--online", action="store_true", help="stream the rows through SGD, in constant memory")
    add("--epochs", type=_number(int, 1), metavar="N", help="passes of --online (default: 1)")
    add("--alpha", type=_number(float, 0), metavar="A", help="penalty of --online (default: 0)")
    add("--scheduler", metavar="ADDRESS", help="read and fit on this Dask scheduler's workers")
    add("--test", metavar="FILE", help="evaluate the model on this file")
    add("--summary", action="store_true", help="print standard errors and p-values; try -C inf")
    add("--multilabel", action="store_true", default=None, help="a row has a list of labels: a,b")
    add("--plot", metavar="PNG", help="draw the learning curve, or --cv's path; needs Matplotlib")


def _add_columns(*verbs: argparse.ArgumentParser) -> None:
    train, predict, evaluate = (verb.add_argument_group("columns").add_argument for verb in verbs)
    for add in (train, evaluate):
        add("--target", metavar="COL", help="the column to predict; it makes FILE a table")
        add("--weight", metavar="COL", help="how many times each row counts")
    for flag, meaning in [
        ("--text", "free text, for tf-idf of its words"),
        ("--category", "levels, even if they are numbers"),
        ("--drop", "not a feature"),
    ]:
        train(flag, action="append", default=[], metavar="COL", help=f"{meaning}; may be A,B,...")
    train(
        "--cross", action="append", default=[], metavar="A,B", help="a level for each combination"
    )
    hashing = "hash each text, category and cross into 2^N columns"
    train("--hash-bits", type=_number(int, 1, 28), metavar="N", help=hashing)
    for add in (predict, evaluate):
        add("--text", dest="texts", metavar="COL", help="for a model fitted on a list of strings")
    for add in (train, predict, evaluate):
        add("--offset", metavar="COL", help="a number to add to each row's score")
        add("--columns", metavar="A,B,...", help="names for a table that has no header")
        add("--weighted", action="store_true", default=None, help="LIBSVM rows begin label:weight")


def _number(kind: type, lowest: float, highest: float = 1e100) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not lowest <= (value := kind(text)) <= highest:
            bound = f"at most {highest:g}" if value > highest else f"at least {lowest:g}"
            raise argparse.ArgumentTypeError(f"{text} is out of range: it must be {bound}")
        return value

    number.__name__ = kind.__name__
    return number


def _check_training(options: Options) -> None:
    given = {name for name, value in vars(options).items() if value is not None}
    inputs = [*options.files, *filter(None, [options.test])]
    for is_wrong, problem in [
        (options.online and given & {"C", "cv", "tol"}, "--online takes no -C, --cv or --tol"),
        (not options.online and given & {"epochs", "alpha"}, "--epochs and --alpha need --online"),
        (
            options.scheduler
            and (options.online or options.cv or any(map(_is_pipe, options.files))),
            "--scheduler takes no --online, --cv or pipe: the workers read named files",
        ),
        (
            options.target is None and any(getattr(options, name) for name in TABLE_OPTIONS),
            "options that name columns, and --hash-bits, are for a table; pass --target too",
        ),
        (options.target and options.weighted, "--weighted is for LIBSVM files; use --weight COL"),
        (
            options.scheduler and (options.target or options.summary),
            "--scheduler takes no --target or --summary",
        ),
        (
            any("," not in cross for cross in options.cross),
            "--cross takes two or more columns: A,B",
        ),
        (options.multilabel and options.regression, "--multilabel is not for --regression"),
        (
            options.summary and (options.online or options.l1_ratio),
            "--summary takes no --online or --l1-ratio: it needs a smooth optimum",
        ),
        (given >= {"C", "cv"}, "--cv chooses C, so give only one of -C and --cv"),
        (
            options.online and options.l1_ratio and not options.alpha,
            "--online has no penalty by default, so --l1-ratio needs --alpha",
        ),
        (
            inputs.count("-") > 1
            or ((options.epochs or 1) > 1 and any(map(_is_pipe, options.files))),
            "standard input, or a pipe, can be read only once; save it to a file",
        ),
        (
            options.plot and os.path.realpath(options.plot) == os.path.realpath(options.output),
            "--plot and -o name the same file",
        ),
    ]:
        if is_wrong:
            raise UsageError(problem)
    # A fault in a path should show now, and not after the training.
    for path in inputs:
        if path != "-":
            os.stat(path)
    _protect(1, inputs)
    for path in [options.output, *filter(None, [options.plot])]:
        _protect(path, inputs)
        if not _is_writable(path):
            raise UsageError(f"cannot write {path!r}; name a file in a folder that is writable")


def _is_writable(path: str) -> bool:
    """A device is written in place, and a file is replaced from its folder."""
    if is_stream(path):
        return not os.path.isdir(path)
    try:
        is_locked = os.path.exists(path) and not os.access(path, os.W_OK)
        return os.access(os.path.dirname(destination(path)), os.W_OK) and not is_locked
    except FileNotFoundError:
        return False


def _is_pipe(source: str) -> bool:
    return source == "-" or stat.S_ISFIFO(os.stat(source).st_mode)


def _protect(output: str | int, inputs: list[str]) -> None:
    """Refuse an output that is an input file, by any link or redirection."""
    for source in inputs:
        with suppress(OSError):
            status = os.stat(0 if source == "-" else source)
            if stat.S_ISREG(status.st_mode) and os.path.samestat(os.stat(output), status):
                raise UsageError(f"refusing to write over the input {source}")
