"""How the time and memory of vectorising grow with the input.

Memory is the rise in a new process's peak resident size, against twice the matrix plus the
vocabulary as a fitted model holds it: its terms, its table and its idf. Time for ten times the
input is against twelve times that for the input. It is taken on 20 Newsgroups, on one text of
100 MB, and on tokens that differ only in their last few of 100 characters.
"""

import multiprocessing
import re
import timeit
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pytest

import fastlr
from bench.tables import load_news

SETTINGS = {"words": {}, "word pairs": {"ngram_range": (1, 2)}}
# For each term: its bounds twice, its column, its idf, and two 16-byte slots of the table.
TERM_BYTES = 16 + 4 + 8 + 32


def resident(name):
    return 1024 * int(re.search(rf"{name}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def peak_and_limit(settings, texts):
    encoder = fastlr.Encoder(fastlr.Text(**settings)).fit(texts[:100])
    Path("/proc/self/clear_refs").write_text("5")  # Forgets the peak so far.
    before, X = resident("VmRSS"), encoder.fit_transform(texts)
    peak, names = resident("VmHWM") - before, encoder.get_feature_names_out()
    matrix = X.data.nbytes + X.indices.nbytes + X.indptr.nbytes
    return peak, 2 * matrix + sum(TERM_BYTES + 2 * len(name) for name in names)


@pytest.mark.skipif(not Path("/proc/self/clear_refs").exists(), reason="needs Linux")
@pytest.mark.parametrize("work", SETTINGS)
def test_memory(measure, work):
    texts, encoder = load_news()[0], fastlr.Encoder(fastlr.Text(**SETTINGS[work]))
    measure(f"memory, {work}", "fastlr", encoder.fit_transform, texts, rounds=1)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        peak, limit = pool.submit(peak_and_limit, SETTINGS[work], texts).result()
    measure.limit("peak MB", peak / 1e6, limit / 1e6)


INPUTS = {
    "the corpus": lambda share: load_news()[0][:: 10 // share],
    "one text": lambda share: [(" ".join(load_news()[0]) * 3)[: share * 10_000_000]],
    "alike tokens": lambda share: [f"{k:a>100}" for k in range(share * 50_000)],
}


@pytest.mark.parametrize("work", INPUTS)
def test_ten_times_the_input(measure, work):
    encode, small = fastlr.Encoder(fastlr.Text()).fit_transform, INPUTS[work](1)
    seconds = min(timeit.repeat(lambda: encode(small), number=1, repeat=3))
    measure(f"ten times {work}", "fastlr", encode, INPUTS[work](10), rounds=3)
    measure.limit("times as long", measure.seconds / seconds, 12)
