from html import escape


def test_results_show_their_verdict_and_then_their_ranking(study):
    name = "<b>Ours</b> & co"
    view = study.select(labels={"scaled": name})
    verdict, _, table = view._repr_html_().partition("<table")
    assert all(escape(line) in verdict for line in view.verdict().splitlines())
    assert escape(name) in table
    assert name not in verdict + table
    for score in view.ranking()["score"].dropna():
        assert f"{score:.3f}" in table
