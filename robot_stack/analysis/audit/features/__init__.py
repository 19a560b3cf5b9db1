"""The audit that needs no tags: what encoders see in first frames and instructions."""

from robot_stack.analysis.audit.features.results import FeatureAudit
from robot_stack.analysis.audit.features.study import audit_features

__all__ = ["FeatureAudit", "audit_features"]
