"""Real problems made from raw texts and tables with scikit-learn. Each function gives (X, y)."""

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.datasets import load_svmlight_file
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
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


def access_ids():
    requests = raw("amazon_access.csv")
    return one_hot(requests.drop(columns="ACTION")), requests.ACTION


def sms_characters():
    path = data_folder() / "tables" / "sms.tsv"
    messages = pd.read_csv(path, sep="\t", names=["label", "text"], quoting=3)
    vectoriser = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 4))
    return vectoriser.fit_transform(messages.text), messages.label


def bank_unscaled():
    return dummies("bank")


def rare_emotion():
    X, labels = emotions(CountVectorizer(ngram_range=(1, 2), min_df=2, binary=True))
    return X, labels[:, labels.sum(axis=0).argsort()[14]]


def four_newsgroups():
    posts = raw("20news.parquet")
    posts = posts[posts.label.isin(posts.label.unique()[:4])]
    vectoriser = TfidfVectorizer(sublinear_tf=True, stop_words="english")
    return vectoriser.fit_transform(posts.text), posts.label


def early_or_late():
    flights = raw("flights.csv.gz", 100_000).dropna()
    fields = ["month", "day", "sched_dep_time", "sched_arr_time", "dep_delay", "distance"]
    X = np.c_[scale(flights[fields]), one_hot(flights[["carrier", "origin"]]).toarray()]
    return X, np.digitize(flights.arr_delay, [-15, 15])


def adult_binned():
    frame, y = load_table("adult")
    for name in frame.select_dtypes("number"):
        frame[name] = pd.qcut(frame[name], 50, labels=False, duplicates="drop")
    return one_hot(frame), y


def titanic_standardised():
    X, y = dummies("titanic", "Ticket", "Cabin")
    return scale(X), y


def canonical(X, y):
    """In the form that `datasets.load` gives."""
    if sp.issparse(X):
        X = sp.csr_matrix((X.data, X.indices, X.indptr), X.shape, float).sorted_indices()
    return X if sp.issparse(X) else np.ascontiguousarray(X), np.unique(y, return_inverse=True)[1]
