"""`fastlr predict`."""

import sys
from dataclasses import replace

import numpy as np

from fastlr import _libsvm
from fastlr.cli import terminal
from fastlr.cli.arguments import Options
from fastlr.cli.scoring import Scorer


def run(options: Options) -> None:
    scorer = Scorer.load(options.model, options.threads)
    model = scorer.model
    if options.proba and not model.probabilistic:
        raise ValueError(f"--proba needs a model fitted with log loss, and {options.model} is not")
    if scorer.labels:
        model = replace(model, classes_=np.array(scorer.labels, dtype=object))
    # A bar would be torn by predictions on the same terminal.
    verbose = False if sys.stdout.isatty() else None
    for X, _ in scorer.batches(options.file, not options.one_based, verbose):
        found = model.predict_proba(X) if options.proba else model.predict(X)
        if found.dtype == object:
            sys.stdout.write("\n".join(found.tolist()) + "\n")
        else:
            sys.stdout.write(_libsvm.format_table(found.reshape(len(found), -1)))
    sys.stdout.flush()
    if scorer.unseen:
        terminal.warn(f"ignored {scorer.unseen} value(s) of features unseen in training")
