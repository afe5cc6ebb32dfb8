"""Estimators: from projected demonstrations and features to weights. They never see a true cost."""
