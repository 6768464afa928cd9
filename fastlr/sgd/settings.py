"""The objective and the step sizes, as the estimators name them and as the kernels take them."""

from dataclasses import dataclass

from fastlr.kernels import slopes
from fastlr.kernels.sgd_state import Rule

REGRESSION_LOSSES = {"squared_error": slopes.SQUARED_ERROR, "huber": slopes.HUBER}
CLASS_LOSSES = {
    "log_loss": slopes.LOG_LOSS,
    "hinge": slopes.HINGE,
    "squared_hinge": slopes.SQUARED_HINGE,
    "modified_huber": slopes.MODIFIED_HUBER,
    "squared_error": slopes.SQUARED_ERROR,
    "sigmoid_squared": slopes.SIGMOID_SQUARED,
}
LOSSES = CLASS_LOSSES | REGRESSION_LOSSES
# The losses whose scores give probabilities, with a Model's link for classes and for many labels.
LINKS = {
    "log_loss": ("logit", "multilabel"),
    "sigmoid_squared": ("logit", "multilabel"),
    "modified_huber": ("modified_huber", "multilabel_modified_huber"),
}
PENALTIES = ("l2", "l1", "elasticnet", None)
TARGETS = ("labels", "probabilities")
# The adaptive schedules' `Rule.prior`. More is slower to trust a rare feature.
PRIORS = {"auto": 0.11, "gentle": 0.6}
SCHEDULES = (*PRIORS, "constant", "invscaling", "optimal")


@dataclass(frozen=True)
class Settings:
    """The SGD estimators' parameters of these names. `average` is its first step, or 0 for none."""

    loss: str = "log_loss"
    penalty: str | None = "l2"
    alpha: float = 0.0
    l1_ratio: float | None = 0.15
    learning_rate: str = "auto"
    eta0: float = 0.01
    power_t: float = 0.5
    average: int = 0
    fit_intercept: bool = True
    epsilon: float = 0.1
    targets: str = "labels"

    def __post_init__(self) -> None:
        choices = {
            "loss": tuple(LOSSES),
            "penalty": PENALTIES,
            "learning_rate": SCHEDULES,
            "targets": TARGETS,
        }
        for name, allowed in choices.items():
            if getattr(self, name) not in allowed:
                raise ValueError(f"{name} is {getattr(self, name)!r}; choose one of {allowed}")
        if self.l1_ratio is None and self.penalty == "elasticnet":
            raise ValueError("l1_ratio must be a number for penalty='elasticnet', not None")
        limits = {"alpha": 1e100, "l1_ratio": 1, "eta0": 1e308, "power_t": 10, "average": 1e18}
        for name, limit in (limits | {"epsilon": 1e308}).items():
            if not 0 <= (getattr(self, name) or 0) <= limit:
                raise ValueError(f"{name} is {getattr(self, name)}; it must be from 0 to {limit:g}")
        needed = {**dict.fromkeys(PRIORS), "optimal": "alpha"}.get(self.learning_rate, "eta0")
        if needed and getattr(self, needed) == 0:
            raise ValueError(f"{needed} must be above 0 for learning_rate={self.learning_rate!r}")
        if self.loss == "huber" and self.epsilon == 0:
            raise ValueError("epsilon must be above 0 for loss='huber'")
        if self.targets == "probabilities" and self.loss != "log_loss":
            raise ValueError(f"targets='probabilities' needs loss='log_loss', not {self.loss!r}")
        if self.average and self.rule().l1:
            raise ValueError("average cannot be used with L1, whose zeros it would fill in")

    def rule(self, regression: bool = False, multilabel: bool = False) -> Rule:
        share = {"l1": 1.0, "elasticnet": self.l1_ratio}.get(self.penalty or "") or 0.0
        strength = self.alpha if self.penalty else 0.0
        rate, decay, exponent = self.eta0, 0.0, 1.0
        if self.learning_rate in PRIORS:
            rate = 0.0
        elif self.learning_rate == "invscaling":
            decay, exponent = 1.0, self.power_t
        elif self.learning_rate == "optimal":  # Bottou's 1 / (alpha (t0 + t)), as in scikit-learn.
            rate, decay = self.alpha**-0.25, self.alpha**0.75
        return Rule(
            LOSSES[self.loss],
            adaptive=self.learning_rate in PRIORS,
            rate=float(rate),
            decay=float(decay),
            exponent=float(exponent),
            l1=float(strength * share),
            l2=float(strength * (1 - share)),
            fit_intercept=bool(self.fit_intercept),
            average=int(self.average),
            prior=PRIORS.get(self.learning_rate, 0.0),
            epsilon=float(self.epsilon),
            separate=multilabel or self.loss != "log_loss",
            regression=regression,
        )

    def link(self, multilabel: bool) -> str | None:
        """How a classifier's Model turns its scores into probabilities."""
        return LINKS.get(self.loss, (None, "multilabel_hinge"))[multilabel]
