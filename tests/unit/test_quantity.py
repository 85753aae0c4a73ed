import pytest

from app.model.quantity import LARGEST, BadQuantity, read_resources, show
from app.model.selector import parse_selector


@pytest.mark.parametrize(
    ("resource", "text", "amount"),
    [
        ("example.com/x", "6k", 6000),
        ("example.com/x", "1e3", 1000),
        ("example.com/x", "1E3", 1000),
        ("example.com/x", "1E", 10**18),
        ("example.com/x", 3, 3),
        ("cpu", "100m", 100),
        ("cpu", 0.1, 100),
        ("cpu", ".5", 500),
        ("cpu", "1n", 1),
        ("memory", "1.5Gi", 3 * 2**29),
        ("memory", "100m", 1),
        ("memory", "9007199254740993", 2**53 + 1),
        ("memory", "1e999999999", LARGEST),
        ("memory", "1e-999999999", 1),
    ],
)
def test_quantities_are_exact(resource, text, amount):
    assert read_resources({resource: text}) == {resource: amount}


@pytest.mark.parametrize("text", ["", "Gi", "1GB", "1K", "1_000", "1,5", "1e", "٣", "nan", True, None, [1]])
def test_what_is_no_quantity_is_named(text):
    with pytest.raises(BadQuantity, match="is not a quantity"):
        read_resources({"cpu": text})


@pytest.mark.parametrize(
    ("resource", "amount", "text"),
    [("cpu", 1500, "1500m"), ("cpu", -2000, "-2"), ("memory", 3 * 2**29, "1536Mi"), ("a.io/b", 1024, "1024")],
)
def test_amounts_are_shown_as_people_write_them(resource, amount, text):
    assert show(resource, amount) == text


@pytest.mark.parametrize(
    ("selector", "matches"),
    [
        ("", True),
        ("pool=gpu", True),
        ("pool!=gpu", False),
        ("zone in (a, b),pool", True),
        ("zone notin (a)", False),
        ("!spot", True),
        ("cards>4", True),
        ("cards<4", False),
    ],
)
def test_selectors_read_as_in_kubectl(selector, matches):
    assert parse_selector(selector).matches({"pool": "gpu", "zone": "a", "cards": "8"}) is matches
