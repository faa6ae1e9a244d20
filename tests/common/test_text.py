import pytest

from oddflow.common.text import for_chat


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("10.0.0.5 called a.evil.test (192.0.2.1).", "10.0.0.5 called a[.]evil[.]test (192.0.2.1)."),
        ("for 1.2.Evil.xn--p1ai and b.example.", "for 1[.]2[.]Evil[.]xn--p1ai and b[.]example."),
        ("http://evil.test/a", "http[:]//evil[.]test/a"),
        ("bücher\u3002example", "bücher[\u3002]example"),
        ("1.5 MB. At 2015-01-22T11:50:00.000Z", "1.5 MB. At 2015-01-22T11:50:00.000Z"),
    ],
)
def test_whatever_has_the_form_of_a_name_is_defanged(text, shown):
    assert for_chat(text) == shown
