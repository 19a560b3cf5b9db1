"""The audit that needs no tags: it compares embeddings of first frames and instructions. See study.py."""

from robot_stack.analysis.audit.features.results import FeatureAudit
from robot_stack.analysis.audit.features.study import audit_features

__all__ = ["FeatureAudit", "audit_features"]
