"""From a raw CSV file of loans to a scorecard: gaps, sign bounds, a path and robust errors."""

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GroupKFold

from fastlr import Category, LogisticRegression, LogisticRegressionCV, Number


def write_loans(path, rows=6000):
    """Made-up loans. Each branch has its own luck, and three columns say nothing."""
    rng = np.random.default_rng(0)
    loans = pd.DataFrame(
        {
            "branch": rng.integers(0, 60, rows),
            "income": rng.lognormal(3.7, 0.4, rows).round(1),
            "debt_ratio": rng.beta(2, 5, rows).round(2),
            "late_payments": rng.poisson(0.6, rows),
            "years_employed": rng.exponential(6, rows).round(),
            "home": rng.choice(["rent", "mortgage", "own"], rows),
            "enquiries": rng.poisson(1.5, rows),
            "phones": rng.integers(1, 4, rows),
            "channel": rng.choice(["web", "phone", "desk"], rows),
        }
    )
    hides_income = rng.random(rows) < 0.12
    risk = loans.eval("3 * debt_ratio + 0.5 * late_payments - 0.025 * income - years_employed / 15")
    risk += loans["home"].map({"rent": 0, "mortgage": -0.4, "own": -0.8}) + 0.7 * hides_income
    risk += rng.normal(0, 0.4, 60)[loans["branch"]] + rng.logistic(size=rows)
    loans["outcome"] = np.where(risk > 1, "default", "repaid")
    loans["income"] = loans["income"].mask(hides_income)
    loans.to_csv(path, index=False)


write_loans("loans.csv")
loans = pd.read_csv("loans.csv")
branch, X = loans["branch"], loans.drop(columns=["branch", "outcome"])
y = loans["outcome"].eq("default").rename("default")

# A missing income takes the mean, and sets a column of its own.
features = {"income": Number(missing="mean"), "home": Category(reference="rent")}
# A lender must be able to say that more debt never helps.
bounds = dict.fromkeys(["debt_ratio", "late_payments", "enquiries"], (0, None))
bounds |= {"years_employed": (None, 0), "income": (None, 0)}

# The lasso picks the columns. Whole branches are held out, as their loans are alike.
folds = list(GroupKFold(5).split(X, y, branch))
lasso = LogisticRegressionCV(
    Cs=30, eps=2e-3, l1_ratios=[1], select="1se", cv=folds, standardize=True
)
lasso.set_params(features=features, bounds=bounds).fit(X, y)
lasso.plot().savefig("scorecard_path.png")
used = {name.partition("=")[0] for name in np.compress(lasso.coef_[0] != 0, lasso.coef_names_)}
X = X[[column for column in X if column in used]]
print("dropped:", ", ".join(loans.columns.difference([*used, "branch", "outcome"])), end="\n\n")

# Those columns are fitted again with no penalty. The errors allow for the branches, but not for
# the columns having been picked on the same rows.
bounds = {name: pair for name, pair in bounds.items() if name in used}
model = LogisticRegression(penalty=None, features=features, bounds=bounds).fit(X, y)
summary = model.summary(X, y, cluster=branch)
print(summary)
print(f"\nhome, all levels together: p = {summary.wald_test('home').p_value:.2g}")
summary.odds_ratios().plot().savefig("scorecard.png")

# 600 points are odds of 50 to 1 on repayment, and each 20 points more double them.
scale = 20 / np.log(2)
points = -scale * summary.to_frame()["coef"] + 0.0
points["intercept"] += 600 - scale * np.log(50)
print("\npoints for each unit or level:", points.round(1).to_string(header=False), sep="\n")
scores = model.encode(X) @ points.iloc[:-1] + points["intercept"]
print(f"\nthe first loan scores {scores[0]:.0f}; AUC {roc_auc_score(y, -scores):.2f}")
