"""The audit that needs no tags: it compares embeddings of first frames and instructions.

Start with study.py, which audits one study. datasets.py compares samples of several datasets.
"""

from robot_stack.analysis.audit.features.results import FeatureAudit
from robot_stack.analysis.audit.features.study import audit_features

__all__ = ["FeatureAudit", "audit_features"]
