import pytest
from kubernetes import utils

from stoker.api.quantity import parse_quantity


@pytest.mark.parametrize(
    "quantity", ["0", "5n", "250m", "1.", ".5Gi", "+2k", "-3M", "12e6", "1E-2", "1E", "1Ei"]
)
def test_quantity_is_parsed_as_by_kubernetes_client(quantity):
    assert parse_quantity(quantity) == utils.parse_quantity(quantity)


@pytest.mark.parametrize("quantity", ["", "Gi", "1K", "1ki", "1 Gi", "1.2.3", "NaN", "1e"])
def test_invalid_quantity_is_rejected(quantity):
    with pytest.raises(ValueError, match="invalid quantity"):
        parse_quantity(quantity)
