from docs import generate


def test_the_metric_reference_follows_the_catalogue():
    assert generate.PAGE.read_text() == generate.page(), "run `make docs`"
