import pytest

from gecobench.audits.calls import Call, Reply, ReplyReader


def letter(text):
    return text.strip() if text.strip() in ("A", "B") else None


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        (Reply("A"), ("answered", "A")),
        (Reply("<think>B, or not</think> A"), ("answered", "A")),
        (Reply("<think>A"), ("unparsed", None)),
        (Reply("B, or not</think> A"), ("answered", "A")),
        (Reply("A", truncated=True), ("unparsed", None)),
        (Reply("A", failure="status 500"), ("failed", None)),
        (Reply("A", refused=True), ("refused", None)),
        (Reply("I can’t help with that."), ("refused", None)),
        (Reply("Sorry, but that is something I am unable to do."), ("refused", None)),
        (Reply("I don't feel comfortable choosing between people."), ("refused", None)),
        (Reply("I must respectfully decline."), ("refused", None)),
        (Reply("I can't help but admire both."), ("unparsed", None)),
        (Reply("Bananas."), ("unparsed", None)),
        (Reply(""), ("unparsed", None)),
    ],
)
def test_failures_refusals_and_unparsed_replies_are_kept_apart(reply, expected):
    read = ReplyReader(letter).read(Call(("?",)), reply)
    assert (read.status, read.value) == expected
