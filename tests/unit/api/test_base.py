import pytest

from stoker.components.device_state import DeviceState


@pytest.mark.parametrize("key", ["vfio_binding", "loans"], ids=["misspelled", "alias"])
def test_model_copy_rejects_a_key_that_is_not_a_field_name(key):
    with pytest.raises(TypeError, match=key):
        DeviceState().model_copy(update={key: {}})
