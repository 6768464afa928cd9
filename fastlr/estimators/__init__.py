"""scikit-learn adapters. They check parameters and hold a Model; the mathematics is elsewhere."""
