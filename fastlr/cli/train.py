"""`fastlr train`."""

import importlib
import time

from fastlr.cli import terminal
from fastlr.cli.arguments import Options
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
    # A stream has a bar of its own, with the loss.
    files = TrainingFiles(options, verbose=False if options.online else None)
    state, results = trainer.fit(files, options)
    state["files"] = files.state()
    write_model(options.output, state)
    sizes = {"rows": files.rows, "features": files.width}
    if files.has_classes:
        sizes["classes"] = len(files.labels)
    results = {"model": options.output, **sizes, **results, "seconds": time.perf_counter() - began}
    if plot:
        plot.draw(state["attributes"]["history_"], options.plot)
    if options.test:
        scorer = Scorer(Model.from_state(state["model"]), state, options.threads)
        results["test"] = evaluate(scorer, options.test)
    terminal.report(results, options.json)
