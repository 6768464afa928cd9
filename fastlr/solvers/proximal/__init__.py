"""Proximal Newton, for every penalty that is not smooth: L1, the elastic net and bounds."""

from fastlr.solvers.proximal.newton import proximal_newton

__all__ = ["proximal_newton"]
