"""Solvers for sum(s (y - X w - b)^2) + alpha |w|^2; `choose.solve` picks among them."""
