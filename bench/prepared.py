"""Real problems made from raw texts and tables with scikit-learn. Each function gives (X, y)."""

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.datasets import load_svmlight_file
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import MultiLabelBinarizer, OneHotEncoder, scale

from bench.datasets import data_folder
from bench.tables import load_table


def raw(name, rows=None):
    """A raw table, shuffled; or that many of its rows."""
    read = pd.read_parquet if name.endswith(".parquet") else pd.read_csv
    return read(data_folder() / "raw" / name).sample(frac=1, random_state=0)[:rows]


def one_hot(frame):
    return OneHotEncoder().fit_transform(frame)


def dummies(name, *dropped):
    frame, y = load_table(name)
    return np.ascontiguousarray(pd.get_dummies(frame.drop(columns=[*dropped])), float), y


def emotions(vectoriser):
    """With a 0/1 matrix of the 28 labels as y."""
    comments = raw("goemotions.parquet")
    return vectoriser.fit_transform(comments.text), MultiLabelBinarizer().fit_transform(
        comments.labels
    )


def long_posts():
    posts = raw("20news.parquet", 2000)
    X = TfidfVectorizer(ngram_range=(1, 2), min_df=2).fit_transform(posts.text)
    return X, pd.factorize(posts.label, sort=True)[0] < 10


def commonest_emotion():
    X, labels = emotions(TfidfVectorizer())
    return X, labels[:, labels.sum(axis=0).argmax()]


def cancelled_flights():
    flights = raw("flights.csv.gz", 50_000)
    fields = ["month", "day", "hour", "minute", "carrier", "origin", "dest"]
    return one_hot(flights[fields]), flights.dep_time.isna()


def adult_standardised():
    X, y = dummies("adult")
    return scale(X), y


def thirty_intents():
    queries = raw("clinc150.csv")
    queries = queries[queries.label.isin(queries.label.unique()[:30])]
    return TfidfVectorizer(ngram_range=(1, 2)).fit_transform(queries.text), queries.label


def relevant_documents():
    X, grades = load_svmlight_file(data_folder() / "raw" / "lightgbm_rank.svm")
    order = np.random.default_rng(0).permutation(len(grades))
    return X[order], grades[order] >= 2


def canonical(X, y):
    """In the form that `datasets.load` gives."""
    if sp.issparse(X):
        X = sp.csr_matrix((X.data, X.indices, X.indptr), X.shape, float).sorted_indices()
    return X if sp.issparse(X) else np.ascontiguousarray(X), np.unique(y, return_inverse=True)[1]
