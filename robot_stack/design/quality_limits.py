"""The `quality` section of `study.yaml`: the limits of each episode's quality check."""

from pydantic import Field

from robot_stack.core.config import Settings


class QualityLimits(Settings):
    min_rate_share: float = Field(default=0.9, ge=0, le=1)
    """The lowest measured rate, as a share of the rate that the device was set to."""
    max_gap_s: float = Field(default=0.1, ge=0)
    """The longest time without a sample, beyond the stream's usual period."""
    max_lost_share: float = Field(default=0.01, ge=0, le=1)
    max_skew_s: float = Field(default=0.15, ge=0)
    max_frozen_s: float = Field(default=0.5, ge=0)
    min_brightness: float = Field(default=0.08, ge=0, le=1)
    min_travel_share: float = Field(default=0.05, ge=0, le=1)
    """The least that a joint must move, as a share of its commanded motion."""
    min_free_mb: float = Field(default=200, ge=0)
