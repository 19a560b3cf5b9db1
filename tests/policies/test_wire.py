import contextlib

import msgpack
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from robot_stack.policies.serving import wire

OPENPI_ARRAY = "84c40b5f5f6e6461727261795f5fc3c40464617461c4020102c4056474797065a37c7531c40573686170659102"


def test_an_array_is_coded_as_openpi_codes_it():
    assert wire.pack({"a": np.array([1, 2], np.uint8)}).hex() == "81a161" + OPENPI_ARRAY


@given(arrays.arrays(arrays.integer_dtypes() | arrays.floating_dtypes(), arrays.array_shapes(min_side=0)))
def test_arrays_survive_the_trip(array):
    back = wire.unpack(wire.pack({"a": array.T, "scalar": np.float32(1.5)}))
    assert (back["a"].dtype, type(back["scalar"])) == (array.dtype, np.float32)
    assert np.array_equal(back["a"], array.T, equal_nan=True)


def test_arrays_of_objects_are_refused_both_ways():
    with pytest.raises(wire.WireError):
        wire.pack({"a": np.array([{}])})
    with pytest.raises(wire.WireError):
        wire.unpack(
            msgpack.packb({"a": {b"__ndarray__": True, b"data": bytes(8), b"dtype": "O", b"shape": [1]}})
        )


@given(st.integers(0, 48), st.binary(max_size=4))
def test_damaged_bytes_give_a_map_or_a_wire_error(position, damage):
    payload = bytes.fromhex("81a161" + OPENPI_ARRAY)
    with contextlib.suppress(wire.WireError):
        assert isinstance(wire.unpack(payload[:position] + damage + payload[position + 1 :]), dict)
