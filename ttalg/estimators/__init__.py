"""The scikit-learn estimators. Nothing else in ttalg imports scikit-learn."""
