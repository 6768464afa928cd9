"""`fastlr predict`: a line for each row."""

import sys
from dataclasses import replace

import numpy as np

from fastlr import _libsvm
from fastlr.cli import terminal
from fastlr.cli.arguments import Options
from fastlr.cli.scoring import Scorer


def run(options: Options) -> None:
    scorer = Scorer.load(options.model, options.threads)
    model, names = scorer.model, np.array(list(map(terminal.cell, scorer.labels)), dtype=object)
    if options.proba and not model.probabilistic:
        raise ValueError(f"--proba needs a model fitted with log loss, and {options.model} is not")
    if scorer.labels:
        model = replace(model, classes_=names)
    # A bar would be torn by predictions on the same terminal.
    verbose = False if sys.stdout.isatty() else None
    for batch in scorer.batches(options.file, options, verbose):
        found = (model.predict_proba if options.proba else model.predict)(batch.X, batch.offset)
        if options.proba or not scorer.labels:
            sys.stdout.write(
                _libsvm.format_table(np.ascontiguousarray(found).reshape(len(found), -1))
            )
        elif model.multilabel:
            sys.stdout.writelines(",".join(names[row == 1]) + "\n" for row in found)
        else:
            sys.stdout.write("\n".join(found.tolist()) + "\n")
    sys.stdout.flush()
    if scorer.unseen:
        terminal.warn(f"ignored {scorer.unseen} value(s) of features unseen in training")
