import pytest

from app.model.duration import read_duration


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("0", 0), ("-0s", 0), ("4h", 14_400), ("+1h30m", 5400), ("1.5m", 90), (".5s1.s", 1.5), ("2µs", 2e-6)],
)
def test_a_duration_is_read_as_go_reads_it(text, seconds):
    assert read_duration(text) == seconds


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "not a duration"),
        ("h", "not a duration"),
        (" 4h", "not a duration"),
        ("1h30", "no unit after 30"),
        ("2d", "unknown unit 'd'"),
        ("4h\n", "unknown unit"),
        ("-1m", "negative"),
        ("2562048h", "too long"),
        ("9" * 5000 + "s", "at most 100 characters"),
    ],
)
def test_or_its_flaw_is_named(text, cause):
    with pytest.raises(ValueError, match=cause):
        read_duration(text)
