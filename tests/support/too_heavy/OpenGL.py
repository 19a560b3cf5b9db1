"""Takes the place of the real package in `scripts/test quick`."""

import pytest

pytest.fail(f"A quick test imported {__name__}; mark the test or its file with pytest.mark.heavy.")
