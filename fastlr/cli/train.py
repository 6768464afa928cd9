"""`fastlr train`."""

import importlib
import sys
import time
from contextlib import redirect_stdout

from fastlr.atomic import descriptor
from fastlr.cli import terminal
from fastlr.cli.arguments import Options
from fastlr.cli.batches import TrainingData
from fastlr.cli.evaluate import evaluate
from fastlr.cli.scoring import Scorer
from fastlr.cli.training_files import TrainingFiles
from fastlr.model import Model, write_model


def run(options: Options) -> None:
    began = time.perf_counter()
    plot = importlib.import_module("fastlr.cli.plot") if options.plot else None
    if plot:
        plot.require_format(options.plot)
    trainer = importlib.import_module(f"fastlr.cli.{'online' if options.online else 'batch'}")
    files = _training_data(options)
    state, results = trainer.fit(files, options)
    state["files"] = files.state()
    write_model(options.output, state)
    model = Model.from_state(state["model"])
    summarise, draw = results.pop("summary", None), results.pop("figure", None)
    sizes = {"rows": files.rows, "features": len(model.weights)}
    if files.has_classes:
        sizes["labels" if files.multilabel else "classes"] = len(files.labels)
    results = {"model": options.output, **sizes, **results, "seconds": time.perf_counter() - began}
    if plot:
        plot.save(draw() if draw else plot.curve(state["attributes"]["history_"]), options.plot)
    if options.test:
        results["test"] = evaluate(Scorer(model, state, options.threads), options.test, options)
    summary = summarise() if summarise else None
    # A model on standard output must have it to itself.
    with redirect_stdout(sys.stderr if descriptor(options.output) == 1 else sys.stdout):
        terminal.report(results, options.json, summary)


def _training_data(options: Options) -> TrainingData:
    verbose = False if options.online else None  # A stream has a bar of its own, with the loss.
    if options.target is None:
        return TrainingFiles(options, verbose)
    from fastlr.cli.training_tables import TrainingTables

    return TrainingTables(options, verbose)
