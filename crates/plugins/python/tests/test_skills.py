"""A skill's description, as people write it."""

import pytest
from lanegate_host.skills import description_of


@pytest.mark.parametrize(
    ("head", "expected"),
    [
        ("description: Use when: planning", "Use when: planning"),
        ("Description: 'Plans a trip' ", "Plans a trip"),
        ('description: "Plans a trip"', "Plans a trip"),
        ("description: >-\r\n  Plans\r\n  a trip", "Plans a trip"),
        ("description: Plans\r  a trip", "Plans a trip"),
        ("description:", ""),
    ],
)
def test_a_description_is_read_in_any_form(tmp_path, head, expected):
    file = tmp_path / "SKILL.md"
    file.write_bytes(f"\ufeff---\n{head}\nname: plan\n---\n".encode())
    assert description_of(file) == expected
